"""Episodes from a prepared image of over 50,000 files, as root. See bench/rollouts."""

from bench.rollouts.measure import measure

if __name__ == "__main__":
    measure(user=0)
