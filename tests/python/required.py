"""Hooks for a conftest, by which a skipped test fails in CI."""

import os

import pytest


def fail_if_required(report):
    """CI sets SBX_REQUIRE_TESTS, so that no test passes there by being skipped."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("SBX_REQUIRE_TESTS"):
        report.outcome = "failed"
        report.longrepr = report.longrepr[-1]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_required((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_required((yield))
