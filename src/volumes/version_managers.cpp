#include "volumes/version_managers.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/host_programs.hpp"

namespace sbx::volumes {
namespace {

// A manager whose shims are all links to one program.
struct Dispatcher {
  const char* program;
  const char* manager;    // answers `which NAME`; null if nothing does
  const char* directory;  // in the home, whose `bin` its installer puts it in
  const char* variable;   // names another directory
};
constexpr std::array kDispatchers{
    Dispatcher{"rustup", "rustup", "/.cargo", "CARGO_HOME"},
    Dispatcher{"volta-shim", "volta", "/.volta", "VOLTA_HOME"},
    Dispatcher{"mise", "mise", "/.local", ""},
    Dispatcher{"elan", "elan", "/.elan", "ELAN_HOME"},
    Dispatcher{"aqua-proxy", "aqua", "/.local/share/aquaproj-aqua", "AQUA_ROOT_DIR"},
    Dispatcher{"julialauncher"},
    Dispatcher{"swiftly"},
    Dispatcher{"snap"},
};

// A manager whose shims are in ROOT/shims, and the variable that names its root.
struct ShimKeeper {
  std::string_view manager;
  const char* variable;
};
constexpr auto kShimKeepers = std::to_array<ShimKeeper>({
    {"asdf", "ASDF_DATA_DIR"},
    {"crenv", "CRENV_ROOT"},
    {"exenv", "EXENV_ROOT"},
    {"goenv", "GOENV_ROOT"},
    {"jenv", "JENV_ROOT"},
    {"luaenv", "LUAENV_ROOT"},
    {"mise", "MISE_DATA_DIR"},
    {"nodenv", "NODENV_ROOT"},
    {"phpenv", "PHPENV_ROOT"},
    {"plenv", "PLENV_ROOT"},
    {"pyenv", "PYENV_ROOT"},
    {"rbenv", "RBENV_ROOT"},
    {"rtx", "RTX_DATA_DIR"},
    {"scalaenv", "SCALAENV_ROOT"},
    {"swiftenv", "SWIFTENV_ROOT"},
});

// Where managers keep one directory for each Python: a variable or its default, and the rest.
struct PythonStore {
  const char* variable;
  const char* in_home;
  const char* rest;
};
constexpr std::array kPythonStores{
    PythonStore{"PYENV_ROOT", "/.pyenv", "/versions"},
    PythonStore{"UV_PYTHON_INSTALL_DIR", "/.local/share/uv/python", ""},
    PythonStore{"XDG_DATA_HOME", "/.local/share", "/uv/python"},
    PythonStore{"XDG_DATA_HOME", "/.local/share", "/pdm/python"},
    PythonStore{"MISE_DATA_DIR", "/.local/share/mise", "/installs/python"},
    PythonStore{"ASDF_DATA_DIR", "/.asdf", "/installs/python"},
    PythonStore{"RYE_HOME", "/.rye", "/py"},
};

Error unresolved_shim(const std::string& shim, const std::string& why) {
  return {Code::NotFound, "tool " + quote(shim) + " is a shim, and " + why +
                              ": give the path of the real program as the tool"};
}

Result<std::string> ask_manager(const std::string& program, const std::string& manager,
                                const std::filesystem::path& shim) {
  if (program.empty()) return unresolved_shim(shim, quote(manager) + " was not found");
  const std::string answer = SBX_TRY(output_of_program(
      {program, "which", shim.filename()}, {"RUSTUP_AUTO_INSTALL=0", "MISE_AUTO_INSTALL=0"}));
  if (answer.starts_with('/')) return std::string(trim(answer));
  return unresolved_shim(shim, "`" + manager + " which` does not know it");
}

// A sandbox may have made the shim and all around it. So the manager is one that is known, or
// that lies in ~/.MANAGER, and is looked for where installers put it: not beside the shim, nor on
// PATH.
Result<std::string> resolve_in_shims(const std::filesystem::path& shim) {
  const std::filesystem::path top = shim.parent_path().parent_path();
  std::string manager = top.filename();
  if (manager.starts_with('.')) manager.erase(0, 1);
  if (manager == "pyenv-virtualenv") manager = "pyenv";
  const auto* known = std::ranges::find(kShimKeepers, manager, &ShimKeeper::manager);
  if (known == kShimKeepers.end()) {
    if (top == host_variable("HOME") + "/." + manager)
      return ask_manager(find_program((top / "bin").string(), manager), manager, shim);
    return unresolved_shim(shim, quote(manager) + " is not a known version manager");
  }
  std::vector<std::string> places;
  if (const std::string root = host_variable(known->variable); !root.empty())
    places.push_back(root + "/bin");
  for (const std::string& in_home : {"/." + manager, std::string("/.local"), std::string("/go"),
                                     std::string("/.cargo"), std::string()})
    places.push_back(host_variable("HOME") + in_home + "/bin");
  places.insert(places.end(), {"/opt/" + manager + "/bin", "/usr/local/" + manager + "/bin",
                               "/home/linuxbrew/.linuxbrew/bin", isolation::kSystemPath});
  const std::string program = find_program(join(places, ":"), manager);
  if (program.empty())
    return unresolved_shim(
        shim, quote(manager) + " is neither in its usual place nor under $" + known->variable);
  return ask_manager(program, manager, shim);
}

}  // namespace

Result<std::string> resolve_shim(const std::string& program) {
  const std::filesystem::path shim = program;
  if (shim.parent_path().filename() == "shims") return resolve_in_shims(shim);
  const std::filesystem::path real = SBX_TRY(real_path("tool", program));
  for (const Dispatcher& known : kDispatchers) {
    std::error_code absent;
    const bool leads_to_it =
        real.filename() == known.program ||
        std::filesystem::equivalent(real, real.parent_path() / known.program, absent);
    if (!leads_to_it || shim.filename() == known.program) continue;
    if (known.manager == nullptr)
      return unresolved_shim(program, std::string(known.program) + " cannot run in a sandbox");
    // Not the one beside the shim, nor on PATH: an active virtualenv is there, which a sandbox may
    // have written to.
    const std::string set = host_variable(known.variable);
    const std::string places = (set.empty() ? host_variable("HOME") + known.directory : set) +
                               "/bin:" + isolation::kSystemPath;
    return ask_manager(find_program(places, known.manager), known.manager, shim);
  }
  return program;
}

bool is_managed_python(const std::string& prefix) {
  const auto real = real_path("python", prefix);
  return real && std::ranges::any_of(kPythonStores, [&](const PythonStore& store) {
           const std::string set = host_variable(store.variable);
           const std::string path =
               (set.empty() ? host_variable("HOME") + store.in_home : set) + store.rest;
           const auto real_store = real_path("python", path);
           const std::string above = std::filesystem::path(prefix).parent_path();
           return real_store && (above == path || above == *real_store) &&
                  std::filesystem::path(*real).parent_path() == *real_store;
         });
}

}  // namespace sbx::volumes
