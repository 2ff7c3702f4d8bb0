# shellcheck shell=bash
# conda: elixir/bin/erl
# conda: elixir/bin/mix
# expect: twice(21) = 42
mix new twice
echo 'defmodule Twice do def of(n), do: 2 * n end' >twice/lib/twice.ex
mix new app
cd app || exit
cat >mix.exs <<'END'
defmodule App.MixProject do
  use Mix.Project
  def project, do: [app: :app, version: "1.0.0", deps: [{:twice, path: "../twice"}]]
end
END
cat >test/app_test.exs <<'END'
defmodule AppTest do
  use ExUnit.Case
  test "doubles", do: assert(Twice.of(21) == 42)
end
END
mix test
mix run -e 'IO.puts("twice(21) = #{Twice.of(21)}")'
