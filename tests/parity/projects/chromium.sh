# shellcheck shell=bash
# expect: <p>twice(21) = 42</p>
# expect: PNG
cat >index.html <<'END'
<p></p><script>document.querySelector("p").textContent = "twice(21) = " + 2 * 21</script>
END
browse() {
  chromium --headless --no-sandbox --disable-background-networking --disable-component-update \
    --no-first-run "$@" "file://$PWD/index.html"
}
browse --dump-dom
browse --screenshot=page.png
head -c 4 page.png
