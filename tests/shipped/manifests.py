"""The Compose file and the Kubernetes manifests, with no engine: `./dev test manifests`."""

import json
import os
import shutil
import subprocess
import sys

from e2e.test_manual import blocks
from shipped.tools import SHIPPED, run
from support import ROOT

TOOLS = SHIPPED / "tools/bin"


def validate(text, tmp_path):
    """Checks manifests against Kubernetes' own schemas. An unknown field is an error."""
    (tmp_path / "all.yaml").write_text(text)
    command = [sys.executable, "-m", "kubernetes_validate", "--strict", tmp_path / "all.yaml"]
    environment = os.environ | {"PYTHONPATH": str(SHIPPED / "schemas")}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_compose_accepts_its_file():
    command = [TOOLS / "docker-compose", "-f", ROOT / "deploy/container/compose.yaml", "config"]
    config = json.loads(run(*command, "--format=json", env=os.environ | {"CREDENTIALS": "/lab"}))
    server = config["services"]["server"]
    assert (server["read_only"], server["cap_drop"]) == (True, ["ALL"])
    assert os.path.exists(os.path.join(server["build"]["context"], server["build"]["dockerfile"]))


def test_kustomize_makes_manifests_that_fit_the_schemas(tmp_path):
    text = run(TOOLS / "kubectl", "kustomize", ROOT / "deploy/kubernetes")
    checked = validate(text, tmp_path)
    assert (checked.returncode, checked.stdout.count("passed")) == (0, 3), checked
    assert validate(text.replace("readinessProbe", "readyProbe"), tmp_path).returncode != 0


def test_the_manuals_overlay_adds_the_secret_and_the_image(tmp_path):
    (overlay,) = blocks("docs/deploy.md", "yaml")
    (tmp_path / "kustomization.yaml").write_text(overlay)
    shutil.copytree(ROOT / "deploy", tmp_path / "farcall/deploy")
    (tmp_path / "lab/server").mkdir(parents=True)
    for name in ("tls.crt", "tls.key", "tokens"):
        (tmp_path / "lab/server" / name).write_text(name)
    text = run(TOOLS / "kubectl", "kustomize", tmp_path)
    assert "image: registry.example.com/farcall:" in text
    checked = validate(text, tmp_path)
    assert (checked.returncode, checked.stdout.count("passed")) == (0, 4), checked
