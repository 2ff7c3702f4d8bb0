"""Tasks in Terminal-Bench's layout. Each one's solution passes its test, and doing nothing fails.

The images `base` (Debian with Python) and `compiler` (with gcc, make and pip) take their
packages from mirror.test.
"""

import textwrap

VERIFIER = """\
#!/bin/bash
bash -ex /tests/check.sh && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
"""
APT = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy"


def task(solution, check, toml="", **environment):
    """`environment` has the files of that folder. `compose` is docker-compose.yaml."""
    names = {"compose": "docker-compose.yaml"}
    return {
        "instruction.md": "Make the tests pass.\n",
        "task.toml": toml,
        "solution/solve.sh": "#!/bin/bash\nset -ex\n" + textwrap.dedent(solution),
        "tests/test.sh": VERIFIER,
        "tests/check.sh": check,
        **{f"environment/{names.get(name, name)}": text for name, text in environment.items()},
    }


def write(folder, files):
    (folder / "environment").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))


TASKS = {
    "prebuilt-image": task(
        "sort -n numbers >sorted",
        'test "$PWD" = /task; test "$(xargs <sorted)" = "2 10 33"',
        '[environment]\ndocker_image = "base"\nworkdir = "/task"',
        numbers="33\n2\n10\n",
    ),
    "apt-at-test-time": task(
        """echo '{"answer": 42}' >answer.json""",
        f'{APT} jq\ntest "$(jq .answer /app/answer.json)" = 42',
        Dockerfile="FROM base\nWORKDIR /app",
    ),
    "web-server": task(
        "echo served >/var/www/html/page; nginx",
        """python3 -c 'import urllib.request as u
assert u.urlopen("http://localhost/page").read() == b"served\\n"'
ps_users=$(stat -c %U /proc/[0-9]*); grep -q www-data <<<"$ps_users"
""",
        Dockerfile=f"FROM base\nRUN {APT} nginx",
    ),
    "database": task(
        """psql -U postgres -c 'create table t as select 6 * 7 as n'""",
        """test "$(psql -U postgres -Atc 'select n from t')" = 42""",
        '[environment.healthcheck]\ncommand = "pg_isready"\ninterval_sec = 0.5\nretries = 200',
        Dockerfile=f"""
        FROM base
        RUN {APT} postgresql && sed -i s/peer/trust/ /etc/postgresql/*/main/pg_hba.conf
        ENTRYPOINT ["sh", "-c", "service postgresql start && exec \\"$@\\"", "-"]
        """,
    ),
    "second-user": task(
        "cat /root/answer && exit 1; id -un >~/name",
        'test "$(id -u) $(stat -c %U /home/dev/name) $(cat /home/dev/name)" = "0 dev dev"',
        '[agent]\nuser = "dev"',
        Dockerfile="FROM base\nRUN useradd -m dev && echo 42 >/root/answer",
    ),
    "sudo": task(
        "touch /etc/done && exit 1; sudo touch /etc/done",
        'test "$(id -un) $(stat -c %U /etc/done)" = "dev root"',
        Dockerfile=f"""
        FROM base
        RUN {APT} sudo && useradd -m dev && echo 'dev ALL=NOPASSWD: ALL' >/etc/sudoers.d/dev
        USER dev
        """,
    ),
    "compiler": task(
        "sed -i 's/a - b/a + b/' sum.c",
        'make sum; test "$(./sum)" = 5',
        Dockerfile="FROM compiler\nWORKDIR /src\nCOPY sum.c .",
        **{"sum.c": '#include <stdio.h>\nint main() { int a = 2, b = 3; printf("%d", a - b); }'},
    ),
    "two-stages": task(
        "secret >/answer",
        'test "$(cat /answer)" = 1234; test ! -e /usr/bin/gcc',
        Dockerfile="""
        FROM compiler AS build
        ARG CODE=1234
        RUN echo "int main() { __builtin_puts(\\"$CODE\\"); }" | gcc -xc -o /secret -
        FROM base
        COPY --from=build /secret /usr/local/bin/
        """,
    ),
    "pip": task(
        "pip install --break-system-packages greeting",
        'test "$(python3 -m greeting)" = "from the index"',
        '[environment]\ndocker_image = "compiler"\nnetwork_mode = "allowlist"\n'
        'allowed_hosts = ["mirror.test"]',
    ),
    "network-by-phase": task(
        "getent hosts mirror.test && exit 1; touch /was-offline",
        "getent hosts mirror.test; test -e /was-offline",
        '[environment]\ndocker_image = "base"\n[agent]\nnetwork_mode = "no-network"',
    ),
    "limits": task(
        "nproc >/cpus; df -m --output=size /dev/shm | tail -1 >/half-the-memory",
        'test "$(cat /cpus /half-the-memory | xargs)" = "1 128"',
        '[environment]\ndocker_image = "base"\ncpus = 1\nmemory_mb = 256\nstorage_mb = 100',
    ),
    "compose": task(
        'echo "$GREETING $LEVEL" >/srv/page',
        """python3 -c 'import urllib.request as u
assert u.urlopen("http://localhost:8000/page").read() == b"hello 3\\n"'
getent hosts mirror.test && exit 1; grep -q given /data/input
""",
        '[environment.env]\nLEVEL = "3"',
        input="given",
        compose="""
        services:
          main:
            image: base
            command: python3 -m http.server -d /srv
            environment: [GREETING=hello]
            network_mode: none
            healthcheck:
              test: [CMD, bash, -c, "</dev/tcp/localhost/8000"]
            volumes:
              - ./input:/data/input:ro
              - ${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}
        """,
    ),
    "artifacts": task(
        "mkdir /out; echo kept | tee /out/report >/logs/artifacts/note",
        "test -s /out/report",
        'artifacts = ["/out/report"]\n[environment]\ndocker_image = "base"',
    ),
}
