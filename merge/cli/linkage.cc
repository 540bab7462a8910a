#include "merge/cli/linkage.h"

#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "merge/base/error.h"
#include "merge/base/file.h"

namespace libprof {
namespace {

constexpr uint64_t kMaxConstantsBytes = uint64_t{256} << 20;

struct LinkageEvidence {
  bool has_loader = false;
  bool imports_mpi = false;
  bool defines_mpi = false;
  bool imports_dlopen = false;
  bool names_mpi = false;
};

bool StartsMpi(std::string_view symbol) {
  if (symbol.starts_with('P')) symbol.remove_prefix(1);
  return symbol.starts_with("MPI_Init") || symbol.starts_with("mpi_init_") ||
         symbol == "MPI_Session_init";
}

void ReadSymbols(Elf* elf, const GElf_Shdr& table, Elf_Data* symbols, LinkageEvidence& signs) {
  GElf_Sym symbol;
  for (int at = 0; gelf_getsym(symbols, at, &symbol) != nullptr; ++at) {
    const char* text = elf_strptr(elf, table.sh_link, symbol.st_name);
    const std::string_view name = text != nullptr ? text : "";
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

void ReadConstants(std::string_view text, LinkageEvidence& signs) {
  using std::string_view_literals::operator""sv;
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  // A stripped program still has the error messages of Open MPI or of MPICH.
  if (has("MPI_ERR_TRUNCATE: message truncated") || has("Invalid MPI_Op")) signs.defines_mpi = true;
  if (has("MPI_Init\0"sv) || has("MPI_Init_thread\0"sv)) signs.names_mpi = true;
}

LinkageEvidence ReadSigns(const File& file) {
  LinkageEvidence signs;
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.descriptor(), ELF_C_READ, nullptr),
                                                elf_end);
  GElf_Phdr segment;
  for (int at = 0; gelf_getphdr(elf.get(), at, &segment) != nullptr; ++at)
    signs.has_loader = signs.has_loader || segment.p_type == PT_INTERP;
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr;
       gelf_getshdr(section = elf_nextscn(elf.get(), section), &header) != nullptr;) {
    if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) {
      ReadSymbols(elf.get(), header, elf_getdata(section, nullptr), signs);
    } else if (header.sh_type == SHT_PROGBITS && header.sh_size <= kMaxConstantsBytes &&
               (header.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC) {
      const Elf_Data* data = elf_getdata(section, nullptr);
      if (data != nullptr)
        ReadConstants({static_cast<const char*>(data->d_buf), data->d_size}, signs);
    }
  }
  return signs;
}

}  // namespace

Linkage LinkageOf(const std::filesystem::path& program) {
  try {
    const LinkageEvidence signs = ReadSigns(File::OpenToRead(program));
    if (signs.imports_mpi) return Linkage::kShared;
    if (signs.defines_mpi) return signs.has_loader ? Linkage::kStaticMpi : Linkage::kWhollyStatic;
    return signs.imports_dlopen && signs.names_mpi ? Linkage::kByHandle : Linkage::kUnknown;
  } catch (const Error&) {
    return Linkage::kUnknown;
  }
}

}  // namespace libprof
