"""The suite `rollouts`, as an ordinary user who has subordinate ids."""

from bench.rollouts.measure import measure
from bench.rollouts.users import USER

if __name__ == "__main__":
    measure(USER)
