#include "control/policy/wrappers.hpp"

namespace sbx::control {
namespace {

struct Wrapper {
  std::string_view program;
  std::string_view valued = {};    // options that take a value
  std::string_view scripted = {};  // options whose value is shell code
  std::string_view inert = {};     // options with which nothing is run
  std::size_t operands = 0;        // before the command
  bool joins = false;              // the command is joined into shell code
};

constexpr Wrapper kWrappers[] = {
    {.program = "builtin"},
    {.program = "busybox"},
    {.program = "chroot", .valued = " --userspec --groups ", .operands = 1},
    {.program = "chrt", .inert = " -p ", .operands = 1},
    {.program = "command", .inert = " -v -V "},
    {.program = "doas", .valued = " -u -C "},
    {.program = "env", .valued = " -u --unset -C --chdir ", .scripted = " -S --split-string "},
    {.program = "eval", .joins = true},
    {.program = "exec", .valued = " -a "},
    {.program = "fakeroot", .valued = " -i -s -l "},
    {"flock", " -w --timeout -E --conflict-exit-code ", " -c --command ", {}, 1},
    {.program = "ionice", .valued = " -c --class -n --classdata ", .inert = " -p "},
    {.program = "nice", .valued = " -n --adjustment "},
    {.program = "nohup"},
    {"runuser", " -u --user -g -G -s --shell ", " -c --command ", {}, 1},
    {"script", " -E -I -O -B -T ", " -c --command ", {}, 1},
    {.program = "setsid"},
    {.program = "stdbuf", .valued = " -i -o -e --input --output --error "},
    {.program = "strace", .valued = " -e -o -p -s -u -E -P -a -b -I "},
    {"su", " -g -G -s --shell ", " -c --command ", {}, 1},
    {"sudo", " -u --user -g --group -C -D --chdir -h -p --prompt -R -r -T -t -U ", {}, " -l -e "},
    {.program = "taskset", .inert = " -p ", .operands = 1},
    {.program = "time", .valued = " -f --format -o --output "},
    {.program = "timeout", .valued = " -s --signal -k --kill-after ", .operands = 1},
    {.program = "unshare", .valued = " -S -G -R -w "},
    {.program = "watch", .valued = " -n --interval ", .joins = true},
    {"xargs", " -a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s "},
};

struct Option {
  std::string name;
  std::size_t value_offset = 0;  // within the same word; 0 if it has none
};

// The option of a word that matters to the wrapper: in -Eu it is -u, and in -uroot too.
Option option_of(const Wrapper& wrapper, std::string_view word) {
  if (word.starts_with("--")) {
    const std::size_t equals = word.find('=');
    return {std::string(word.substr(0, equals)), equals + 1};
  }
  for (std::size_t at = 1; at < word.size(); ++at) {
    const std::string name{'-', word[at]};
    if (listed(name, wrapper.valued) || listed(name, wrapper.scripted) ||
        listed(name, wrapper.inert)) {
      return {name, at + 1 < word.size() ? at + 1 : 0};
    }
  }
  return {};
}

Wrapped unwrap_listed(const Wrapper& wrapper, Words args) {
  const bool assigns = listed(wrapper.program, " env sudo ");
  // runuser takes its user as an operand, or as an option that may come anywhere.
  const auto names_user = [&](const shell::Word& word) {
    return word.text.starts_with('-') && listed(option_of(wrapper, word.text).name, " -u --user ");
  };
  const bool by_option = wrapper.program == "runuser" && std::ranges::any_of(args, names_user);
  std::size_t operands = by_option ? 0 : wrapper.operands;
  while (!args.empty()) {
    const std::string_view word = args[0].text;
    std::size_t used = 1;
    if (word.starts_with('-')) {
      const Option option = option_of(wrapper, word);
      if (listed(option.name, wrapper.inert)) return {};
      const std::size_t value = option.value_offset == 0 ? 1 : 0;
      if (listed(option.name, wrapper.scripted) && value < args.size()) {
        // env adds the other arguments to the ones that it splits.
        const std::size_t count = assigns ? args.size() - value : 1;
        return {.script = args.subspan(value, count), .script_offset = option.value_offset};
      }
      if (listed(option.name, wrapper.valued)) used += value;
    } else if (operands > 0) {
      --operands;
    } else if (!assigns || word.find('=') == std::string_view::npos) {
      return wrapper.joins ? Wrapped{.script = args} : Wrapped{.commands = {args}};
    }
    args = args.subspan(std::min(used, args.size()));
  }
  return {};
}

Wrapped unwrap_shell(Words args) {
  bool has_code = false;
  bool from_input = false;
  while (!args.empty() && (args[0].text.starts_with('-') || args[0].text.starts_with('+'))) {
    const std::string_view word = args[0].text;
    const auto has = [&](char letter) {
      return !word.starts_with("--") && word.find(letter) != std::string_view::npos;
    };
    if ((has('n') && word[0] == '-') || listed(word, " --version --help ")) return {};
    has_code = has_code || has('c');
    from_input = from_input || has('s');
    const bool valued = has('o') || has('O') || listed(word, " --rcfile --init-file ");
    args = args.subspan(std::min<std::size_t>(valued ? 2 : 1, args.size()));
  }
  if (has_code) return {.script = args.first(args.empty() ? 0 : 1)};
  if (from_input || args.empty() || args[0].text == "/dev/stdin") return {.obeys_input = true};
  return {.file = args.first(1)};
}

Wrapped unwrap_find(Words args) {
  Wrapped wrapped;
  for (auto word = args.begin(); word != args.end();) {
    if (!listed((word++)->text, " -exec -execdir -ok -okdir ")) continue;
    const auto end = std::find_if(
        word, args.end(), [](const shell::Word& each) { return listed(each.text, " ; + "); });
    wrapped.commands.emplace_back(word, end);
    word = end;
  }
  return wrapped;
}

}  // namespace

Wrapped unwrap(std::string_view program, Words args) {
  if (is_shell(program)) return unwrap_shell(args);
  if (args.empty()) return {};
  if (program == "find") return unwrap_find(args);
  if (args.size() > 1 && args[0].text == "--" && listed(program, " source . trap "))
    args = args.subspan(1);
  if (program == "source" || program == ".") return {.file = args.first(1)};
  if (program == "trap") return {.script = args.first(args[0].text.starts_with('-') ? 0 : 1)};
  const auto* wrapper = std::ranges::find(kWrappers, program, &Wrapper::program);
  return wrapper == std::end(kWrappers) ? Wrapped{} : unwrap_listed(*wrapper, args);
}

}  // namespace sbx::control
