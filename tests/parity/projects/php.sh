# shellcheck shell=bash
# expect: twice(21) = 42
mkdir dep app
echo '{"name": "example/twice", "version": "1.0", "autoload": {"files": ["twice.php"]}}' >dep/composer.json
cat >dep/twice.php <<'END'
<?php function twice($n) { return 2 * $n; }
END
cat >app/composer.json <<'END'
{
  "repositories": [{"type": "path", "url": "../dep"}, {"packagist.org": false}],
  "require": {"example/twice": "1.0"},
  "scripts": {"test": "@php app.php"}
}
END
# On Debian, mbstring is a module that a file in /etc loads.
cat >app/app.php <<'END'
<?php require "vendor/autoload.php"; echo mb_strtolower("TWICE(21) = "), twice(21), "\n";
END
cd app || exit
composer --no-interaction install
composer --no-interaction test
