"""LangChain's standard suite, in sandboxes and outside. agent_suites.py compares the outcomes."""

import os
import subprocess
import tempfile

import pytest
from conftest import SMALL_POOL, remove_tree
from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests as Suite

import statesandbox as ss
from statesandbox.deepagents import Backend

FILES = FilesystemBackend(virtual_mode=False)


@pytest.fixture(scope="module")
def runtime(python_image):
    state_dir = tempfile.mkdtemp(prefix="sbx-state-")
    with ss.Runtime(state_dir, SMALL_POOL) as opened:
        opened.images.import_(python_image, "python:test")
        yield opened
    remove_tree(state_dir)


class TestWithoutAnImage(Suite):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, runtime):
        with runtime.sandbox() as sb:
            yield Backend(sb)


class TestInAnImage(Suite):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, runtime):
        with runtime.sandbox(image="python:test", pull="never") as sb:
            yield Backend(sb)


class Host(BaseSandbox):
    """The same base class as the adapter's, with no sandbox beneath it."""

    id = "host"

    def execute(self, command, *, timeout=None):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        done = subprocess.run(["bash", "-c", command], env=env, check=False, **pipes)
        return ExecuteResponse(done.stdout.decode(errors="replace"), done.returncode)

    def upload_files(self, files):
        return [
            FILES.upload_files([(path, data)])[0]
            if os.path.isabs(path)
            else FileUploadResponse(path, error="invalid_path")
            for path, data in files
        ]

    def download_files(self, paths):
        return [
            FILES.download_files([path])[0]
            if os.path.isabs(path)
            else FileDownloadResponse(path, error="invalid_path")
            for path in paths
        ]


class TestOutside(Suite):
    sandbox_root_dir = os.path.abspath("outside")

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        return Host()
