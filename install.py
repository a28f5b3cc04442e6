"""Install this checkout into .venv, with any extras that are named: python install.py [EXTRA ...]"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PIP = (str(PYTHON), "-m", "pip", "--disable-pip-version-check")
CPU_INDEX = os.environ.get("HITL_TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
WITH_TORCHVISION = {"vision", "all", "dev"}


def newest_cpu_build(package: str) -> str | None:
    """Its requirement, if PyTorch's index or a source in pip's own settings has one."""
    command = [*PIP, "index", "versions", package, "--index-url", CPU_INDEX, "--retries", "0", "--timeout", "10"]
    found = re.search(r"[\d.]+\+cpu", subprocess.run(command, capture_output=True, text=True).stdout)
    return f"{package}=={found[0]}" if found else None


def install_cpu_torch(options: list[str], needs_torchvision: bool) -> None:
    """PyPI's PyTorch for Linux brings 4 GB of CUDA libraries. Its torchvision cannot load beside a CPU build."""
    torch, torchvision = newest_cpu_build("torch"), newest_cpu_build("torchvision")
    if torch is None or (needs_torchvision and torchvision is None):
        print("PyTorch's CPU build is out of reach, so its CUDA build is taken. That is 4 GB larger.", flush=True)
        return
    builds = filter(None, (torch, torchvision))
    subprocess.run([*PIP, "install", *options, "--no-deps", "--retries", "0", "--index-url", CPU_INDEX, *builds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help="studio, video, vision, cluster, all or dev")
    extras = parser.parse_args().extras
    if sys.version_info < (3, 11):  # noqa: UP036  (this script is run by whichever Python is at hand)
        sys.exit("hitl-drive needs Python 3.11 or later.")
    import tomllib

    known = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    if wrong := set(extras) - set(known):
        parser.error(f"there is no extra '{min(wrong)}'. Choose from: {', '.join(known)}.")

    print(f"Installing into {ROOT / '.venv'}. The first time takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    # A run imports few of the installed modules, and Python compiles those as it meets them.
    options = ["--quiet"] if "dev" in extras else ["--quiet", "--no-compile"]
    if sys.platform == "linux" and not shutil.which("nvidia-smi") and not any(ROOT.glob(".venv/lib/*/*/torch")):
        install_cpu_torch(options, bool(WITH_TORCHVISION & set(extras)))
    project = f".[{','.join(extras)}]" if extras else "."
    sys.exit(subprocess.run([*PIP, "install", *options, "--editable", project], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
