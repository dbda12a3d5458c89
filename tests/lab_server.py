"""A real JupyterLab on loopback, driven as its page drives it. scripts/check_install.py uses this too."""

import json
import secrets
import time
from contextlib import closing, contextmanager

import psutil
import requests
import websocket
from jupyter_client.session import Session


def with_a_stray_kernel(environment, folder):
    """Jupyter's folders for one user, who has registered a `python3` that is not there, and prefers their own."""
    (kernel := folder / "data" / "kernels" / "python3").mkdir(parents=True)
    stray = {"argv": [str(folder / "other-python"), "{connection_file}"], "display_name": "Other", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(stray), encoding="utf-8")
    own = {f"JUPYTER_{kind.upper()}_DIR": str(folder / kind) for kind in ("data", "config", "runtime")}
    return {**environment, **own, "JUPYTER_PREFER_ENV_PATH": "0"}


class Lab:
    def __init__(self, process, url, token):
        self.process, self.url, self.headers = process, url, {"Authorization": f"token {token}"}

    def ask(self, method, route, **body):
        response = requests.request(method, self.url + route, headers=self.headers, json=body or None, timeout=120)
        response.raise_for_status()
        return response

    def run(self, name):
        """Runs every cell of a notebook in the kernel that it names, and returns what they print."""
        notebook = self.ask("GET", f"api/contents/{name}").json()["content"]
        kernel = {"name": notebook["metadata"]["kernelspec"]["name"]}
        kernel = self.ask("POST", "api/sessions", path=name, type="notebook", kernel=kernel).json()["kernel"]
        address = f"ws{self.url.removeprefix('http')}api/kernels/{kernel['id']}/channels"
        with closing(websocket.create_connection(address, timeout=900, header=self.headers)) as socket:
            sources = [cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
            return "".join(text for source in sources for text in _execute(socket, source))


def _execute(socket, source):
    request = Session().msg("execute_request", {"code": source, "silent": False})
    socket.send(json.dumps(request | {"channel": "shell"}, default=lambda date: date.isoformat()))
    while True:
        text = socket.recv()
        if isinstance(text, bytes):  # a widget's buffers
            continue
        if (reply := json.loads(text))["parent_header"].get("msg_id") == request["msg_id"]:
            assert reply["msg_type"] != "error", reply["content"]
            if reply["content"].get("execution_state") == "idle":
                return
            yield reply["content"].get("text", "")


@contextmanager
def jupyterlab(command, folder, environment):
    """`command` starts it in `folder`. The address is left to the defaults."""
    token = secrets.token_hex()
    options = "--no-browser", "--allow-root", "--port=0", "--log-level=WARN"
    with psutil.Popen([*command, *options], cwd=folder, env=environment | {"JUPYTER_TOKEN": token}) as process:
        try:
            while not (ports := [own.laddr.port for own in process.net_connections() if own.status == "LISTEN"]):
                assert process.poll() is None, "JupyterLab did not start"
                time.sleep(0.1)
            yield Lab(process, f"http://127.0.0.1:{ports[0]}/", token)
        finally:
            for own in [*process.children(recursive=True), process] if process.poll() is None else ():
                own.kill()
