"""Which fixtures and evals are taken to change what other samples would see."""

import runpy

import pytest

from pytest_evalgate.plugin.side_effects import SideEffects

MODULE = """
import asyncio, functools, json, logging, pathlib, os, random, shutil, threading, time, pytest
from contextlib import contextmanager
from os import environ
from unittest import mock
from unittest.mock import patch as replace

class Client: pass
BOT, SETTINGS, MADE, count = Client(), dict(), [], 0

def set_model(name):
    global MODEL
    MODEL = name
def reset(bot): bot.history = []
def note(text):
    with open("log", "a") as file: file.write(text)
def patched_client(): return replace("a.b").start()
@contextmanager
def using(name):
    SETTINGS["model"] = name
    yield

def fresh_bot():
    BOT.reset()
    return BOT
LOCK = threading.Lock()
def get_bot(): return BOT
def get_client(): return Client()
@functools.cache
def settings(): return Client()
class Region:
    def __init__(self, name): self.name = name
    def apply(self): self.export()
    def export(self): os.environ["REGION"] = self.name
REGION = Region("eu")
class Using:
    def __enter__(self): SETTINGS["model"] = "a"

def fixture(tmp_path, shared):
    {}
"""
OWN = [
    "return Client()",
    "client = Client(); shared.addfinalizer(client.close); return client",
    "client = Client(); client.key = 1; yield client; client.close()",
    "with Client() as client: yield client",
    "(tmp_path / 'a').write_text(''); return tmp_path",
    "return shared.with_options(timeout=3)",
    "MADE.append(1); note('made'); time.sleep(0); logging.info('x')",
    "global count; count += 1",
    "if not os.environ.get('KEY'): pytest.skip()",
    "bot = Client(); reset(bot); return bot",
    "client = get_client(); yield client; client.close()",
    "shutil.copytree('template', tmp_path / 'a')",
    "with open(tmp_path / 'a', 'w') as file: json.dump({}, file)",
    "path = pathlib.Path(tmp_path, 'a'); path.touch(); yield path; os.remove(path)",
    "client = Client(); yield client; asyncio.run(client.close())",
    "with shared() as client: yield client",
    "with threading.Timer(1, print) as timer: yield timer",
    "with LOCK: MADE.append(1)",
    "shutil.rmtree(tmp_path / 'a')",
    "region = Region('eu'); return region.name",
    "self = Client(); self.bot = Client(); yield; self.bot.close()",
]
SHARED = [
    "BOT.reset()",
    "with LOCK: yield",
    "shutil.copytree(tmp_path, 'work')",
    "with open('state.json', 'w') as file: json.dump({}, file)",
    "path = pathlib.Path('state.json'); path.write_text(''); return path",
    "path = shared / 'state.json'; yield path; path.unlink()",
    "yield; asyncio.run(BOT.reset())",
    "with shared: yield",
    "with shared.connection() as connection: yield connection",
    "LOCK.acquire(); yield; LOCK.release()",
    "key = shared.get(); yield key; shared.put(key)",
    "shutil.rmtree('work'); os.makedirs('work')",
    "bot = get_bot(); bot.reset(); return bot",
    "current = settings(); current.model = 'a'",
    "logger = logging.getLogger(); logger.addHandler(Client())",
    "self = Client(); self.bot.reset()",
    "return fresh_bot()",
    "with Using() as value: yield value",
    "shared.cls.client = Client()",
    "shared.addfinalizer(BOT.reset)",
    "shared.addfinalizer(lambda: BOT.reset())",
    "bot = BOT; bot.history = []; return bot",
    "shared.begin(); yield; shared.rollback()",
    "reset(shared)",
    "reset(BOT)",
    "SETTINGS['model'] = 'a'",
    "del SETTINGS['model']",
    "global BOT; BOT = Client()",
    "set_model('a')",
    "with using('a'): yield",
    "with using('a') as value: yield value",
    "with BOT.context(model='a'): yield",
]
PROCESS_WIDE = [
    "os.environ['A'] = 'b'",
    "environ['A'] = 'b'",
    "old = os.environ.pop('A')",
    "os.chdir(tmp_path)",
    "region = Region('eu'); region.apply()",
    "return REGION.apply()",
    "random.seed(0)",
    "with mock.patch.object(BOT, 'ask') as ask: yield ask",
    "with replace('a.b') as fake: yield fake",
    "return patched_client()",
    "from unittest.mock import patch; return patch('a.b').start()",
    "with pytest.MonkeyPatch.context() as patch: yield patch",
    "with pytest.warns(UserWarning) as caught: yield caught",
    "return shared.getfixturevalue('monkeypatch')",
]


@pytest.mark.parametrize("body", OWN + SHARED + PROCESS_WIDE)
def test_a_fixtures_body(tmp_path, body):
    (path := tmp_path / "conftest.py").write_text(MODULE.format(body))
    fixture, effects = runpy.run_path(str(path))["fixture"], SideEffects(tmp_path)
    assert effects.changes_shared_state(fixture, ["shared"]) == (body not in OWN)
    assert bool(effects.process_wide(fixture)) == (body in PROCESS_WIDE)


def test_a_fixture_without_source_is_not_trusted(tmp_path):
    assert SideEffects(tmp_path).changes_shared_state(eval("lambda: 1"), [])
