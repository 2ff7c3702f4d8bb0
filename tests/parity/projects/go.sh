# shellcheck shell=bash
# conda: go/bin/go
# expect: --- PASS: TestTwice
# expect: twice(21) = 42
mkdir dep app
printf 'module example.test/twice\ngo 1.19\n' >dep/go.mod
printf 'package twice\nfunc Of(n int) int { return 2 * n }\n' >dep/twice.go
cd app || exit
cat >main.go <<'END'
package main
import ("fmt"; "example.test/twice")
func main() { fmt.Println("twice(21) =", twice.Of(21)) }
END
cat >main_test.go <<'END'
package main
import ("testing"; "example.test/twice")
func TestTwice(t *testing.T) { if twice.Of(21) != 42 { t.Fail() } }
END
export GOPROXY=off
go mod init example.test/app
go mod edit -replace example.test/twice=../dep
go mod tidy
go test -v
GOBIN=~/.local/bin go install
app
