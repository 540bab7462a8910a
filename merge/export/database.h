#pragma once

#include <sqlite3.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "merge/base/error.h"

namespace libprof {

// A new SQLite file, written in one transaction. Every failure throws an Error.
class Database {
 public:
  class Table {
   public:
    // A value for each column.
    template <typename... Values>
    void Add(const Values&... values) {
      int column = 0;
      (Bind(++column, values), ...);
      const int status = sqlite3_step(insert_.get());
      database_->Check(status == SQLITE_DONE ? sqlite3_reset(insert_.get()) : status);
      ++rows_;
    }
    uint64_t rows() const { return rows_; }

   private:
    friend Database;
    Table(const Database& database, sqlite3_stmt* insert)
        : database_(&database), insert_(insert, sqlite3_finalize) {}

    template <typename Value>
    void Bind(int column, const std::optional<Value>& value) {
      if (value) return Bind(column, *value);
      sqlite3_bind_null(insert_.get(), column);
    }
    void Bind(int column, std::integral auto value) {
      sqlite3_bind_int64(insert_.get(), column, static_cast<int64_t>(value));
    }
    void Bind(int column, double value) { sqlite3_bind_double(insert_.get(), column, value); }
    // Readers refuse what is not UTF-8. Empty text is null.
    void Bind(int column, std::string_view text) {
      const std::string printable = Printable(text);
      sqlite3_bind_text64(insert_.get(), column, text.empty() ? nullptr : printable.data(),
                          printable.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
    }

    const Database* database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> insert_;
    uint64_t rows_ = 0;
  };

  explicit Database(const std::filesystem::path& path) : folder_(path.parent_path()) {
    sqlite3* handle = nullptr;
    // Nobody else knows the file yet, and many cluster file systems have no locks.
    const int status = sqlite3_open_v2(path.c_str(), &handle,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
    handle_.reset(handle);
    Check(status);
    Execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
  }

  void Execute(const std::string& sql) const {
    Check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  Table Create(const std::string& name, const std::string& columns) const {
    Execute("CREATE TABLE " + name + " (" + columns + ")");
    std::string insert = "INSERT INTO " + name + " VALUES (?";
    for (const char letter : columns) insert += letter == ',' ? ",?" : "";
    sqlite3_stmt* statement = nullptr;
    Check(sqlite3_prepare_v2(handle_.get(), (insert + ")").c_str(), -1, &statement, nullptr));
    return {*this, statement};
  }

  void Commit() const { Execute("COMMIT"); }

 private:
  void Check(int status) const {
    if (status == SQLITE_OK) return;
    throw Error("cannot write in " + Show(folder_) + ": " + sqlite3_errmsg(handle_.get()) +
                ".\nName another place with --output.");
  }

  std::filesystem::path folder_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close_v2};
};

}  // namespace libprof
