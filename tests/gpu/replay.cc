// Plays a recording through the doubles: replay FILE. The file is a JSON list of records, with the
// fields of gpu_double::Record and times that count from 0.

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/gpu/double.h"

namespace {

using gpu_double::Record;

std::set<std::string>& names = *new std::set<std::string>;  // They are read at exit.

Record Read(const nlohmann::json& given, uint64_t origin) {
  Record record;
  const auto read = [&](const char* key, auto& field) { field = given.value(key, field); };
  read("kind", record.kind);
  read("correlation", record.correlation);
  read("variant", record.variant);
  read("thread", record.thread);
  read("device", record.device);
  read("stream", record.stream);
  read("bytes", record.bytes);
  read("from", record.from);
  read("to", record.to);
  read("grid", record.grid);
  read("block", record.block);
  read("registers", record.registers);
  read("static_shared", record.static_shared);
  record.begin = origin + given.at("begin").get<uint64_t>();
  record.end = origin + given.at("end").get<uint64_t>();
  record.name = names.insert(given.value("name", "")).first->c_str();
  return record;
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  const nlohmann::json recording = nlohmann::json::parse(std::ifstream(argv[1]));
  cuInit(0);
  const uint64_t origin = gpu_double::Now();
  for (const nlohmann::json& given : recording) {
    const Record record = Read(given, origin);
    gpu_double::SleepUntil(record.end);
    gpu_double::Emit(record);
  }
}
