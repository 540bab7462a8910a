#include "merge/cli/linkage.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "merge/base/error.h"
#include "merge/base/file.h"

namespace libprof {
namespace {

struct Signs {
  bool has_loader = false;
  bool imports_mpi = false;
  bool defines_mpi = false;
  bool imports_dlopen = false;
  bool names_mpi = false;
};

// Every offset and size is the file's own claim, so what lies outside it reads as empty.
std::string Bytes(const File& file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kMaxBytes = uint64_t{256} << 20;
  std::string bytes;
  if (offset < file.Size()) {
    file.Read(offset, std::min({size, file.Size() - offset, kMaxBytes}), bytes);
  }
  return bytes;
}

template <typename Entry>
std::vector<Entry> Table(const File& file, uint64_t offset, uint64_t count) {
  const std::string bytes = Bytes(file, offset, count * sizeof(Entry));
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  if (!entries.empty()) std::memcpy(entries.data(), bytes.data(), entries.size() * sizeof(Entry));
  return entries;
}

bool StartsMpi(std::string_view symbol) {
  if (symbol.starts_with('P')) symbol.remove_prefix(1);
  return symbol.starts_with("MPI_Init") || symbol.starts_with("mpi_init_") ||
         symbol == "MPI_Session_init";
}

void ReadSymbols(const File& file, const Elf64_Shdr& table, const Elf64_Shdr& strings,
                 Signs& signs) {
  const std::string names = Bytes(file, strings.sh_offset, strings.sh_size);
  for (const Elf64_Sym& symbol :
       Table<Elf64_Sym>(file, table.sh_offset, table.sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_name >= names.size()) continue;
    const std::string_view name = names.c_str() + symbol.st_name;
    const bool imported = symbol.st_shndx == SHN_UNDEF;
    if (imported && name == "dlopen") signs.imports_dlopen = true;
    if (!StartsMpi(name)) continue;
    if (imported) {
      signs.imports_mpi = true;
    } else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
      signs.defines_mpi = true;
    }
  }
}

void ReadConstants(std::string_view text, Signs& signs) {
  using std::string_view_literals::operator""sv;
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  // A stripped program still has the error messages of Open MPI or of MPICH.
  if (has("MPI_ERR_TRUNCATE: message truncated") || has("Invalid MPI_Op")) signs.defines_mpi = true;
  if (has("MPI_Init\0"sv) || has("MPI_Init_thread\0"sv)) signs.names_mpi = true;
}

Signs ReadSigns(const File& file) {
  Signs signs;
  const std::vector<Elf64_Ehdr> headers = Table<Elf64_Ehdr>(file, 0, 1);
  if (headers.empty()) return signs;
  const Elf64_Ehdr& header = headers.front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return signs;
  }
  for (const Elf64_Phdr& segment : Table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_type == PT_INTERP) signs.has_loader = true;
  }
  const std::vector<Elf64_Shdr> sections = Table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    const bool has_symbols = section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
    if (has_symbols && section.sh_link < sections.size()) {
      ReadSymbols(file, section, sections[section.sh_link], signs);
    } else if (section.sh_type == SHT_PROGBITS &&
               (section.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC) {
      ReadConstants(Bytes(file, section.sh_offset, section.sh_size), signs);
    }
  }
  return signs;
}

}  // namespace

Linkage LinkageOf(const std::filesystem::path& program) {
  try {
    const Signs signs = ReadSigns(File::OpenToRead(program));
    if (signs.imports_mpi) return Linkage::kShared;
    if (signs.defines_mpi) return signs.has_loader ? Linkage::kStaticMpi : Linkage::kWhollyStatic;
    return signs.imports_dlopen && signs.names_mpi ? Linkage::kByHandle : Linkage::kUnknown;
  } catch (const Error&) {
    return Linkage::kUnknown;
  }
}

}  // namespace libprof
