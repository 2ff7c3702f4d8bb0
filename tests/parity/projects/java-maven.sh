# shellcheck shell=bash
# expect: Tests run: 1, Failures: 0, Errors: 0, Skipped: 0
# Debian's repository has the plugins and JUnit. Maven writes to it, so this takes a copy.
mkdir -p ~/.m2 dep/src/main/java app/src/test/java
cp -rL /usr/share/maven-repo ~/.m2/repository 2>/dev/null || true # some of its links dangle

plugin() {
  local versions
  versions=$(printf '%s\n' ~/.m2/repository/org/apache/maven/plugins/"maven-$1-plugin"/*/ | sort -V)
  echo "<plugin><artifactId>maven-$1-plugin</artifactId>"
  echo "<version>$(basename "$(tail -n 1 <<<"$versions")")</version></plugin>"
}
dependency() {
  echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"
}
pom() {
  cat <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.example</groupId><artifactId>$1</artifactId><version>1.0</version>
  <properties><maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies>${2:-}</dependencies>
  <build><plugins>$(for name in resources compiler surefire jar install; do plugin $name; done)</plugins></build>
</project>
END
}
pom twice >dep/pom.xml
pom app "$(dependency test.example twice 1.0 && dependency junit junit 4.x)" >app/pom.xml
echo 'public class Twice { public static int of(int n) { return 2 * n; } }' >dep/src/main/java/Twice.java
cat >app/src/test/java/AppTest.java <<'END'
public class AppTest {
  @org.junit.Test public void doubles() { org.junit.Assert.assertEquals(42, Twice.of(21)); }
}
END
mvn --offline --batch-mode --file dep install
mvn --offline --batch-mode --file app test
