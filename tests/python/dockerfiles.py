"""Dockerfiles that test_build_parity.py builds twice, here and with buildah, and their context."""

import bz2
import gzip
import lzma
import os
from typing import NamedTuple

from image_fixtures import directory, file, hard_link, layer, symlink

BASE = "localhost/base:1"
NONROOT = "localhost/nonroot:1"


class Case(NamedTuple):
    text: str
    args: dict = {}  # noqa: RUF012
    target: str = ""
    ignore: str = ""
    # The same in other words, for what Debian 12's buildah cannot parse.
    for_buildah: str = ""


def write_context(path, text, ignore=""):
    files = {
        "a.txt": "a\n",
        "b.txt": "b\n",
        "notes.md": "notes\n",
        "with space.txt": "space\n",
        "empty": "",
        "run.sh": "#!/bin/sh\necho ran\n",
        "src/main.py": "main\n",
        "src/main.pyc": "compiled\n",
        "src/.hidden": "hidden\n",
        "src/deep/er/lib.py": "lib\n",
        "src/deep/er/lib.pyc": "compiled\n",
        "src/private/key": "key\n",
        "logs/old.log": "old\n",
        "logs/keep/this.log": "this\n",
        "overlay/etc/motd": "hello\n",
        "overlay/home/app/profile": "profile\n",
    }
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(content)
    (path / "src/hollow").mkdir()
    (path / "src/link").symlink_to("main.py")
    (path / "src/dangling").symlink_to("/no/such/file")
    (path / "to-a").symlink_to("a.txt")
    (path / "to-src").symlink_to("src")
    os.link(path / "src/main.py", path / "src/twin.py")
    for name, mode in {"run.sh": 0o755, "src/private": 0o700, "src/private/key": 0o600}.items():
        (path / name).chmod(mode)

    tar = layer(
        directory("pkg", 0o750, owner=(33, 33)),
        file("pkg/data", "data\n", 0o640, owner=(33, 50)),
        file("pkg/tool", "tool\n", 0o4755),
        hard_link("pkg/same", "pkg/data", 0o640, owner=(33, 50)),
        symlink("pkg/link", "data", owner=(33, 33)),
    )
    (path / "pkg.tar").write_bytes(tar)
    for suffix, module in {"tar.gz": gzip, "tar.bz2": bz2, "tar.xz": lzma, "bin": gzip}.items():
        (path / f"pkg.{suffix}").write_bytes(module.compress(tar))
    (path / "plain.gz").write_bytes(gzip.compress(b"no tar\n", mtime=0))
    (path / "fake.tar").write_text("no tar\n")
    (path / "Dockerfile").write_text(text)
    if ignore:
        (path / ".dockerignore").write_text(ignore)
    return path


CASES = {
    "run": Case(rf"""
FROM {BASE}
RUN echo one >/one && \
    # a comment inside
    echo "two  words" >/two
RUN ["sh", "-c", "echo $0 >/three", "$HOME"]
RUN rm /bin/vi && rm -r /var/www && mkdir /var/www && ln /one /uno && ln -s one /link
RUN chmod 4711 /one && chown 33:50 /two && mkfifo /pipe && echo kept >/tmp/kept
"""),
    "env": Case(rf"""
FROM {BASE}
ENV A=1 B="two words" C=back\ slash
ENV OLD style with  spaces
ENV A=2 BEFORE=$A
ENV D=${{A}}x E=${{NONE:-default}} F=${{A:+set}} G=${{NONE:+set}} H=\$A I='$A' J="$B!"
ENV PATH=/opt/bin:$PATH
RUN echo "$A|$B|$C|$OLD|$BEFORE|$D|$E|$F|$G|$H|$I|$J|$PATH" >/env
"""),
    "arg": Case(
        r"""
ARG IMAGE=localhost/base
ARG TAG
ARG OUTER=outer
ARG HIDDEN=hidden
FROM $IMAGE:${TAG}
RUN echo "[$OUTER]" >/before
ARG OUTER
ARG GIVEN=default
ARG KEPT=$OUTER-kept
ARG UNSET
ENV SAVED=$GIVEN
ARG BOTH=arg
ENV BOTH=env
RUN echo "$OUTER|$GIVEN|$KEPT|${UNSET-unset}|$HIDDEN|$BOTH" >/after
""",
        args={"TAG": "1", "GIVEN": "a b; $(c)"},
    ),
    "workdir": Case(f"""
FROM {BASE}
WORKDIR /srv
WORKDIR app/../web
ENV SUB=static
WORKDIR $SUB
RUN pwd >here
COPY a.txt .
COPY b.txt ../up/
"""),
    "user": Case(f"""
FROM {BASE}
USER app
RUN id >/tmp/app && echo $HOME >>/tmp/app
COPY a.txt /still-roots
USER 33:50
RUN id -u >/tmp/ids && id -g >>/tmp/ids
USER root
RUN echo new:x:1234:1234::/:/bin/sh >>/etc/passwd && echo new:x:1234: >>/etc/group
USER new
RUN touch /tmp/new
"""),
    "shell": Case(f"""
FROM {BASE}
SHELL ["/bin/env", "VIA=shell", "/bin/sh", "-ec"]
RUN echo $VIA >/via
"""),
    "copy files": Case(f"""
FROM {BASE}
COPY a.txt /renamed
COPY a.txt b.txt empty run.sh /new/folder/
COPY ["with space.txt", "/var/with space/"]
COPY b.txt /usr
COPY b.txt /renamed
COPY ./src/../notes.md /etc/group
COPY /a.txt /absolute
"""),
    "copy directories": Case(f"""
FROM {BASE}
COPY src /app
COPY src/deep/ logs /app/merged/
COPY overlay/ /
"""),
    "copy wildcards": Case(f"""
FROM {BASE}
COPY *.txt /texts/
COPY src/*/er/lib.p? /libs/
COPY [^b].txt /not-b/
COPY a.txt optional* /some/
COPY log* /contents/
"""),
    "copy links": Case(f"""
FROM {BASE}
RUN mkdir /real && ln -s real /alias && ln -s /real /absolute
COPY to-a /followed
COPY to-src /tree
COPY to-src/main.py /alias/
COPY b.txt /absolute
"""),
    "chown": Case(f"""
FROM {BASE}
ARG WHO=app
COPY --chown=$WHO a.txt /by-name
COPY --chown=app:staff src /made/for/app
COPY --chown=33 a.txt /by-number
COPY --chown=12:34 a.txt /new/unknown
ADD --chown=www-data:50 b.txt /home/
"""),
    "chmod": Case(f"""
FROM {BASE}
COPY --chmod=755 a.txt /executable
COPY --chmod=0440 --chown=app b.txt /read-only
COPY --chmod=750 src/deep /var/
ADD --chmod=600 run.sh /private
"""),
    "add": Case(f"""
FROM {BASE}
ADD pkg.tar /plain
ADD pkg.tar.gz /gzip/
ADD pkg.tar.bz2 /bzip2/
ADD pkg.tar.xz /
ADD pkg.bin /by-content/
ADD plain.gz fake.tar a.txt /as-they-are/
COPY pkg.tar /copied/
ADD src /src
"""),
    "dockerignore": Case(
        f"FROM {BASE}\nCOPY . /context\nCOPY *.txt /texts/\n",
        ignore="# a comment\n**/*.pyc\n/b.txt\npkg.*\n  *.md  \nsrc/priv?te/\nlogs\n!logs/keep\n"
        "Dockerfile\n.dockerignore\n",
    ),
    "dockerignore of all but": Case(
        f"FROM {BASE}\nCOPY . /context\n", ignore="*\n!src\nsrc/deep/**\n!a.txt\n"
    ),
    "stages": Case(f"""
FROM {BASE} AS tools
ENV STAGE=tools
WORKDIR /out
RUN echo tool >tool && chmod 4755 tool && ln tool same && ln -s tool link && mkdir -m 700 d
FROM tools AS more
RUN echo $STAGE >more
FROM {BASE}
COPY --from=more /out /out
COPY --from=0 /out/link /followed
COPY --from=more --chown=app out/m* /home/app/
COPY --from={NONROOT} --chown=0:0 /srv/app/README /
"""),
    "owners from a stage": Case(f"""
FROM {BASE} AS first
RUN mkdir -p /out/d && touch /out/d/f && chown -R 33:50 /out/d
FROM {BASE}
COPY --from=first /out /out
"""),
    "target": Case(
        f"""
FROM {BASE} AS first
LABEL stage=first
RUN touch /first
FROM {BASE} AS second
COPY --from=first /first /second
FROM second
RUN false
""",
        target="second",
    ),
    "scratch": Case(f"""
FROM {BASE} AS tools
FROM scratch
COPY --from=tools /bin/busybox /bin/
COPY --chown=7:8 src /src
ADD pkg.tar.gz /
WORKDIR /data
ENTRYPOINT ["/bin/busybox"]
"""),
    "settings": Case(f"""
FROM {BASE}
ARG PORT=8080
LABEL one=1 "two words"="a b" port=$PORT
LABEL one=again
EXPOSE 80 53/udp $PORT
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=1m30s --timeout=500ms --retries=2 CMD wget -q localhost
CMD ["--help"]
ENTRYPOINT ["/bin/echo", "$PORT"]
"""),
    "inherited settings": Case(f"""
FROM {NONROOT}
RUN echo "$MODE $GREETING $(id -u)" >made
COPY a.txt .
ENV MODE=test
ENTRYPOINT exec serve
VOLUME ["/var/www"]
"""),
    "escape": Case(f"""# escape=`
FROM {BASE}
ENV FIRST=one `
    NEXT=line
RUN echo "$FIRST" `
    $NEXT >/escaped
"""),
    "heredocs": Case(
        f"""
FROM {BASE}
ARG NAME=world
RUN <<EOF
echo "hello $NAME" >/script
echo again >>/script
EOF
RUN cat <<ONE >/one && cat <<-'TWO' >/two
$NAME
ONE
\t$NAME
\tTWO
RUN <<EOF
#!/bin/awk -f
BEGIN {{ print "awk" > "/awk" }}
EOF
COPY <<EOF /etc/greeting
"hello" $NAME
EOF
COPY --chmod=755 <<-"first" <<second /opt/
\t$NAME
\tfirst
# $NAME
second
""",
        for_buildah=rf"""
FROM {BASE}
RUN printf 'hello world\nagain\n' >/script && echo world >/one && echo '$NAME' >/two
RUN echo awk >/awk && echo '"hello" world' >/etc/greeting
RUN mkdir /opt && echo '$NAME' >/opt/first && echo '# world' >/opt/second && chmod 755 /opt/*
""",
    ),
}
