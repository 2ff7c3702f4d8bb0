# shellcheck shell=bash
# expect: stored as: version
# expect: cloned as: large
# No `git lfs install`: Debian's package turns the filter on for every user.
git config --global user.name Nobody
git config --global user.email nobody@example.test
git init --bare --initial-branch main origin.git
git init --initial-branch main first
cd first || exit
git lfs track '*.bin'
echo large >data.bin
git add .
git commit --message 'Add data'
echo "stored as: $(git show HEAD:data.bin)"
git push "file://$OLDPWD/origin.git" main
git clone "file://$OLDPWD/origin.git" ../second
echo "cloned as: $(cat ../second/data.bin)"
