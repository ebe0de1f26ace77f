"""Which values count as secrets, and what is left of them."""

import json
import os

import pytest

from bridge.sandbox import masking, passwords, secret_files
from protocol.errors import Refused
from store.pairs import Pair, register

RANDOM = "q7Zp2mXc9Lw4Rt8Vb1Nk"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("GITHUB_TOKEN", f"ghp_{RANDOM}", f"ghp_{RANDOM}"),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("DATABASE_URL", "postgres://app:s3cret%21x@db/app", "s3cret!x"),
        ("SLACK_WEBHOOK", f"https://hooks.example.com/{RANDOM}", f"https://hooks.example.com/{RANDOM}"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/test", None),
        ("SORT_KEY", "created_at", None),
        ("AUTH_URL", "https://login.example.com/oauth2", None),
        ("API_KEY", "your-api-key", None),
        ("MAX_TOKEN", "200000", None),
        ("GIT_COMMIT", "deeb04a1" * 5, None),
    ],
)
def test_a_variable_is_masked_only_where_that_spoils_no_ordinary_text(name, value, secret):
    found = masking.in_environment({name: value})
    assert secret in found if secret else not found


def test_a_passed_variable_is_masked_in_the_forms_in_which_programs_print_it():
    environ = {"LICENCE": 'a "b"/c', "CERT": f"first{RANDOM}\nsecond{RANDOM}", "MODE": "test", "OTHER": "plain"}
    mask = masking.Mask(masking.in_environment(environ, ["LICENCE", "CERT", "MODE"]))
    printed = f"{json.dumps(environ['LICENCE'])} ?l=a%20%22b%22%2Fc\n+  second{RANDOM} test plain"
    assert mask.text(printed) == '"[secret LICENCE]" ?l=[secret LICENCE]\n+  [secret CERT] test plain'
    assert mask.data(printed.encode()) == mask.text(mask.text(printed)).encode()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", f"\ufeff# keys\r\nexport STRIPE='{RANDOM}' # live\r\nBUCKET=assets-prod-2024\r\n"),
        ("local.json", f'{{"db": {{"host": "db.example.com", "apiKey": "{RANDOM}"}}, "commit": "{"a1" * 20}"}}'),
        ("local.yml", f"db:\n  user: application\n  client-secret: {RANDOM}\n"),
        ("local.py", f'BROKER = "amqp://guest:{RANDOM}@localhost"\n'),
        ("local.py", f'SECRET_KEY = os.environ["KEY"]\nPASSWORD = env.str("DB")\nTOKEN = "{RANDOM}"\n'),
        ("local.js", f'export default {{\n  password: process.env.DB_PASSWORD,\n  token: "{RANDOM}",\n}}'),
        ("config/token", f"{RANDOM}\n"),
        (".npmrc", f"//registry.example.com/:_authToken={RANDOM}\nregistry=https://registry.example.com\n"),
        (".netrc", f"machine example.com\n  login application\n  password {RANDOM}\n"),
    ],
)
def test_the_secret_in_a_file_of_settings_is_found_and_nothing_else(path, text):
    assert list(secret_files.values_in(path, text.encode())) == [RANDOM]


@pytest.fixture
def pair(tmp_path):
    register(pair := Pair("main-0123abcd", "main", str(tmp_path), str(tmp_path / "state")))
    return pair


@pytest.mark.parametrize(
    "form",
    [
        "PGPASSWORD={} pytest",
        "env A=1 API_TOKEN='{}' pytest",
        'sh -c "DB_PASS={} make test"',
        "pytest --db=postgres://app:{}@localhost/app",
        "pytest --db-password {} -q",
        "mvn test -Ddb.password={}",
        "mysql -u root -p{} < schema.sql && redis-cli -a {} ping",
        "curl -u me:{} -H 'Authorization: Bearer {}' localhost",
    ],
)
def test_a_password_is_taken_out_of_a_command_and_put_back_to_run_it(pair, form):
    command, mask = form.replace("{}", "hunter2"), masking.Mask()
    sealed = passwords.sealed(pair, command, mask)
    assert sealed == form.replace("{}", "[secret 1]") == passwords.sealed(pair, sealed, mask)
    assert passwords.restored(pair, sealed) == command
    assert mask.text("denied for hunter2") == "denied for [secret 1]"


@pytest.mark.parametrize(
    "command",
    ["PGPASSWORD=$PW pytest -k token", "jest --pass-with-no-tests src", "mkdir -p out; mysql -P 3306", "AUTH=off make"],
)
def test_a_command_with_no_password_stays_as_it_is(pair, command):
    assert passwords.sealed(pair, command, masking.Mask()) == command


def test_a_known_secret_that_the_shell_has_expanded_is_taken_out_too(pair):
    assert passwords.sealed(pair, f"./smoke {RANDOM}", masking.Mask({RANDOM: "TOKEN"})) == "./smoke [secret 1]"
    assert os.stat(pair.path(passwords.FILE)).st_mode & 0o077 == 0
    os.unlink(pair.path(passwords.FILE))
    with pytest.raises(Refused, match="Give the check again"):
        passwords.restored(pair, "./smoke [secret 1]")
