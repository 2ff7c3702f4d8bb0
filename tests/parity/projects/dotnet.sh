# shellcheck shell=bash
# conda: dotnet/lib/dotnet/dotnet
# expect: twice(21) = 42
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1
mkdir feed
cat >nuget.config <<'END'
<configuration><packageSources><clear/><add key="local" value="feed"/></packageSources></configuration>
END
dotnet new classlib --output Twice --no-update-check
echo 'public static class Twice { public static int Of(int n) => 2 * n; }' >Twice/Class1.cs
dotnet pack Twice --output feed
dotnet new console --output App --no-update-check
echo 'Console.WriteLine("twice(21) = " + await Task.Run(() => Twice.Of(21)));' >App/Program.cs
dotnet add App package Twice --version 1.0.0
dotnet run --project App
