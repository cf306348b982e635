import runpy
import subprocess

from processes import ROOT


def test_the_cpu_build_of_torch_comes_without_its_dependencies_and_a_failure_is_shown(
    monkeypatch, capsys
):
    calls = []

    def fail(words, capture_output):
        calls.append((words, capture_output))
        return subprocess.CompletedProcess(words, 1)

    monkeypatch.setattr("subprocess.run", fail)
    monkeypatch.setattr("sys.platform", "linux")
    runpy.run_path(str(ROOT / "scripts/quickstart.py"))["install_cpu_torch"]("python")
    words, is_hidden = calls[-1]
    assert {"--no-deps", "--index-url"} <= set(words) and not is_hidden
    assert "That failed" in capsys.readouterr().err
