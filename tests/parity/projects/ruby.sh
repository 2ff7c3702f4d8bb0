# shellcheck shell=bash
# expect: 1 runs, 1 assertions, 0 failures, 0 errors
mkdir dep app
cat >dep/twice.c <<'END'
#include <ruby.h>
static VALUE twice(VALUE self, VALUE n) { return INT2NUM(2 * NUM2INT(n)); }
void Init_twice(void) { rb_define_global_function("twice", twice, 1); }
END
echo 'require "mkmf"; create_makefile "twice"' >dep/extconf.rb
cat >dep/twice.gemspec <<'END'
Gem::Specification.new("twice", "1.0") do |gem|
  gem.summary = "Doubles"
  gem.author = "Nobody"
  gem.files = ["twice.c"]
  gem.extensions = ["extconf.rb"]
end
END
printf 'gem "%s"\n' twice rake minitest >app/Gemfile
echo 'require "rake/testtask"; Rake::TestTask.new { |t| t.pattern = "*_test.rb" }' >app/Rakefile
cat >app/app_test.rb <<'END'
require "minitest/autorun"
require "twice"
class AppTest < Minitest::Test
  def test_doubles = assert_equal(42, twice(21))
end
END
gem build -C dep twice.gemspec
gem install --local --user-install dep/twice-1.0.gem
cd app || exit
bundle install --local
bundle exec rake test
