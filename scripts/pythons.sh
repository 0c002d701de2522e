# Python functions on PyTorch, and on the oldest and a recent Python, for ./dev.

# PyTorch's environment has the version that the extension was built for, and runs the tests.
test_pythons() {
  local own
  build_native farcall-server farcall-worker farcall-cli farcall_python
  own=$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  conda_environment build-pythons/oldest python=3.8 numpy
  conda_environment build-pythons/recent python=3.14 numpy
  conda_environment build-pythons/torch "python=$own" pytorch-cpu 'libblas=*=*openblas' numpy \
    pytest pytest-timeout
  build-pythons/torch/bin/python -m pytest tests/e2e/other_pythons.py
}
