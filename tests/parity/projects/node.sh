# shellcheck shell=bash
# expect: pass 1
mkdir dep app
echo '{"name": "twice", "version": "1.0.0"}' >dep/package.json
echo 'module.exports = (n) => 2 * n;' >dep/index.js
cat >app/package.json <<'END'
{"name": "app", "scripts": {"test": "node --test app.test.js"}}
END
cat >app/app.test.js <<'END'
require('node:test')('twice', () => require('node:assert').equal(require('twice')(21), 42));
END
npm pack ./dep
cd app || exit
npm install --offline --no-audit ../twice-1.0.0.tgz
npm test
