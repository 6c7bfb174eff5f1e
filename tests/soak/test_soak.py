"""A few seconds of `make soak`."""

import unittest

from tests.soak import soak


class Soak(unittest.TestCase):
    def test_random_programs_match_the_serial_oracle(self) -> None:
        for seed in range(12):
            soak.run_random_program(seed, 150)

    def test_sigkill_at_any_time_terminates_job(self) -> None:
        for seed in range(24):
            soak.kill_random_process(seed)
