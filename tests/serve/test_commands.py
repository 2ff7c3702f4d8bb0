"""Commands and terminals, through the official Python client."""

from e2b import Sandbox


def test_the_default_sandbox_has_the_user_and_home_that_clients_assume(server):
    sandbox = Sandbox.create()
    assert (
        sandbox.commands.run("echo $(whoami) $HOME $PWD").stdout == "user /home/user /home/user\n"
    )
    assert sandbox.commands.run("echo $(id -u) $PWD", user="root").stdout == "0 /root\n"
