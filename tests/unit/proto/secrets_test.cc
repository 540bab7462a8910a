#include "proto/secrets.h"

#include <gmock/gmock.h>

namespace libprof {
namespace {

using Command = std::vector<std::string>;

// With <S> in place of each secret.
void ExpectMasked(const Command& pattern) {
  const auto with = [&](const std::string& text) {
    Command command = pattern;
    for (std::string& word : command) {
      for (size_t at = 0; (at = word.find("<S>", at)) != std::string::npos;)
        word.replace(at, 3, text);
    }
    return command;
  };
  EXPECT_EQ(MaskSecrets(with("hunter2")), with("***"));
  EXPECT_EQ(MaskSecrets(with("***")), with("***"));
}

TEST(Secrets, InOptionsAndVariables) {
  ExpectMasked({"env", "HF_TOKEN=<S>", "PGPASSWORD=<S>", "AWS_ACCESS_KEY_ID=<S>",
                "SECRET_KEY_BASE=<S>", "app", "--api-key=<S>", "--apiKey", "<S>", "-password",
                "<S>", "db.passwd=<S>", "--key", "<S>", "input"});
  ExpectMasked({"mpiexec", "-genv", "WANDB_API_KEY", "<S>", "-x", "HF_TOKEN", "./app"});
  EXPECT_EQ(MaskSecrets({"--password=a b,c'd"}), Command{"--password=***"});
}

TEST(Secrets, InUrls) {
  ExpectMasked({"postgres://me:<S>@db/x", "--cache=redis://:<S>@h:1,amqp://u:<S>@q",
                "https://h/p?a=1&access_token=<S>&b=2"});
  EXPECT_EQ(MaskSecrets({"s3://me:a/b#c@host/x", "ftp://me:a@b@host",
                         "https://0123456789abcdef0123@host/r"}),
            (Command{"s3://me:***@host/x", "ftp://me:***@host", "https://***@host/r"}));
}

TEST(Secrets, InScriptsListsAndJson) {
  ExpectMasked({"sh", "-c", "A_TOKEN=<S> app --secret '<S>' --token <S>; echo done",
                "--export=ALL,MY_KEY=<S>,B=1", R"({"user": "me", "api_key": "<S>"})",
                "Authorization: Bearer <S>"});
  EXPECT_EQ(MaskSecrets({"login", "hf_" + std::string(30, 'A')}), (Command{"login", "***"}));
}

TEST(Secrets, WhatTellsRunsApartStays) {
  const Command command{"./monkey",
                        "--max-tokens=512",
                        "--tokenizer",
                        "gpt2",
                        "--key-file",
                        "k.pem",
                        "--passes",
                        "3",
                        "--no-auth",
                        "in",
                        "--use-auth-token",
                        "--steps",
                        "9",
                        "PWD=/a",
                        "token",
                        "b",
                        "ssh://me@host:22/a@b",
                        "http://host:80/a@b",
                        "hf_models/llama_with_a_long_name",
                        "",
                        "--token"};
  EXPECT_EQ(MaskSecrets(command), command);
}

}  // namespace
}  // namespace libprof
