"""The Hub's real client against a local stand-in, with made-up rows in each data set's columns."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.profiles.prompt_files import jsonl, parquet

FILES = {
    "openai/gsm8k/resolve/main/main/test-00000-of-00001.parquet": parquet(
        [{"question": "2+2?", "answer": "4"}]
    ),
    "HuggingFaceH4/MATH-500/resolve/main/test.jsonl": jsonl([{"problem": "Solve x.", "level": 1}]).encode(),
    "openai/openai_humaneval/resolve/main/openai_humaneval/test-00000-of-00001.parquet": parquet(
        [{"task_id": "0", "prompt": "def half(x):", "entry_point": "half"}]
    ),
    "google-research-datasets/mbpp/resolve/main/full/test-00000-of-00001.parquet": parquet(
        [{"task_id": 1, "text": "Halve it.", "test_list": ["assert half(2) == 1"]}]
    ),
    "HuggingFaceH4/mt_bench_prompts/resolve/main/raw/question.jsonl": jsonl(
        [{"prompt_id": 1, "category": "writing", "prompt": ["Write a note.", "Shorten it."], "reference": []}]
    ).encode(),
}
PRINT_PROMPTS = """
import json, sys
from spectune.profiles.loading import load_profile
print(json.dumps([[turns[0].messages[0]["content"] for turns in load_profile(name).conversations]
                  for name in sys.argv[1:]]))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = FILES.get(self.path.removeprefix("/datasets/"), b"")
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def test_each_hub_profile_is_downloaded_and_read(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        # The client reads its settings on import, so it runs in a process of its own.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", PRINT_PROMPTS, "gsm8k", "math500", "humaneval", "mbpp", "mt-bench"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    gsm8k, math500, (humaneval,), (mbpp,), mt_bench = json.loads(done.stdout)
    assert (gsm8k, math500, mt_bench) == (["2+2?"], ["Solve x."], ["Write a note."])
    assert humaneval.startswith("Complete this Python function") and "def half(x):" in humaneval
    assert mbpp.startswith("Halve it.") and "assert half(2) == 1" in mbpp
