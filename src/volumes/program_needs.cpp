#include "volumes/program_needs.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::volumes {
namespace {

constexpr std::size_t kLongestWrapper = 4096;
constexpr std::size_t kMostElfItems = 256;
constexpr std::size_t kMostSearched = 32;

std::string first_word(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('"') && !text.starts_with('\''))
    return std::string(text.substr(0, text.find_first_of(" \t")));
  return std::string(text.substr(1, text.find(text[0], 1) - 1));
}

ProgramNeeds needs_of_script(std::string_view text) {
  const auto lines = split(text, '\n');
  ProgramNeeds needs{.interpreter = first_word(lines[0].substr(2))};
  if (needs.interpreter.ends_with("/env")) {
    const auto words = split(trim(lines[0].substr(2)), ' ');
    const auto name = std::find_if(words.begin() + 1, words.end(), [](std::string_view word) {
      return !word.starts_with('-') && word.find('=') == std::string_view::npos;
    });
    if (name != words.end()) needs.interpreter = *name;
  }
  // pip's form, for a path that is too long for the first line.
  constexpr std::string_view kLongForm = "'''exec' ";
  if (lines.size() > 1 && lines[1].starts_with(kLongForm) &&
      first_word(lines[1].substr(kLongForm.size())).starts_with('/'))
    needs.interpreter = first_word(lines[1].substr(kLongForm.size()));
  for (const std::string_view line : lines) {
    const std::string word = line.starts_with("exec ") ? first_word(line.substr(5)) : "";
    if (word.starts_with('/')) needs.successors.push_back(word);
  }
  return needs;
}

// As many of `count` as the file has.
template <class Item>
std::vector<Item> read_items(int file, std::uint64_t offset, std::uint64_t count) {
  std::vector<Item> items(std::min<std::uint64_t>(count, kMostElfItems * 16));
  const ssize_t got =
      ::pread(file, items.data(), items.size() * sizeof(Item), static_cast<off_t>(offset));
  items.resize(got < 0 ? 0 : static_cast<std::size_t>(got) / sizeof(Item));
  return items;
}

std::string read_c_string(int file, std::uint64_t offset) {
  const auto bytes = read_items<char>(file, offset, PATH_MAX);
  return {bytes.begin(), std::ranges::find(bytes, '\0')};
}

// Each library that the dynamic section names, and that lies in one of the directories it names.
std::vector<std::string> libraries_on_own_path(int file, const std::vector<Elf64_Phdr>& segments,
                                               const Elf64_Phdr& dynamic,
                                               const std::string& origin) {
  const auto tags = read_items<Elf64_Dyn>(
      file, dynamic.p_offset,
      std::min<std::uint64_t>(dynamic.p_filesz / sizeof(Elf64_Dyn), kMostElfItems));
  const auto table = std::ranges::find(tags, DT_STRTAB, &Elf64_Dyn::d_tag);
  const auto holder = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
    return table != tags.end() && segment.p_type == PT_LOAD &&
           table->d_un.d_ptr - segment.p_vaddr < segment.p_filesz;
  });
  if (holder == segments.end()) return {};
  const auto text_of = [&](const Elf64_Dyn& tag) {
    return read_c_string(file,
                         table->d_un.d_ptr - holder->p_vaddr + holder->p_offset + tag.d_un.d_val);
  };
  const auto path = std::ranges::find_if(
      tags, [](const Elf64_Dyn& tag) { return tag.d_tag == DT_RUNPATH || tag.d_tag == DT_RPATH; });
  const std::string search = path == tags.end() ? "" : text_of(*path);

  std::vector<std::string> directories;
  for (const std::string_view given : split(search, ':')) {
    const std::string place =
        given.starts_with("$ORIGIN") ? origin + std::string(given.substr(7)) : std::string(given);
    if (place.starts_with('/') && directories.size() < kMostSearched)
      directories.push_back(std::filesystem::path(place + "/.").lexically_normal().parent_path());
  }

  std::vector<std::string> libraries;
  for (const Elf64_Dyn& tag : tags) {
    if (tag.d_tag != DT_NEEDED) continue;
    const std::string name = text_of(tag);
    if (name.size() > NAME_MAX || name.find('/') != std::string::npos) continue;
    for (const std::string& directory : directories) {
      const std::string library = directory + "/" + name;
      if (!exists(library)) continue;
      libraries.push_back(library);
      break;
    }
  }
  return libraries;
}

ProgramNeeds needs_of_binary(int file, const std::string& origin) {
  const auto header = read_items<Elf64_Ehdr>(file, 0, 1);
  if (header.empty() || header[0].e_ident[EI_CLASS] != ELFCLASS64) return {};
  const auto segments = read_items<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
  const auto loader = std::ranges::find(segments, PT_INTERP, &Elf64_Phdr::p_type);
  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (loader == segments.end() || dynamic == segments.end()) return {};
  ProgramNeeds needs{.libraries = libraries_on_own_path(file, segments, *dynamic, origin)};
  needs.libraries.push_back(read_c_string(file, loader->p_offset));
  return needs;
}

}  // namespace

Result<ProgramNeeds> read_program_needs(const std::string& path) {
  const auto file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  // A binary can be run without being read.
  if (!file && file.error().number == EACCES) return ProgramNeeds();
  if (!file) return file.error();
  const std::string head = SBX_TRY(read_all(file->get(), kLongestWrapper));
  // Its last line may be cut.
  if (head.starts_with("#!"))
    return needs_of_script(head.size() < kLongestWrapper ? head : head.substr(0, head.rfind('\n')));
  if (head.starts_with(ELFMAG))
    return needs_of_binary(file->get(), std::filesystem::path(path).parent_path());
  return ProgramNeeds();
}

}  // namespace sbx::volumes
