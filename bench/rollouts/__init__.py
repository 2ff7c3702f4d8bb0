"""The parts of the suites `rollouts` and `rollouts_user`. prepare.sh makes what they start from."""
