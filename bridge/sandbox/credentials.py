"""Which variables look secret, and where credentials are usually kept."""

import os
import re
from collections.abc import Collection, Iterator, Mapping

from bridge.sandbox.places import expanded, text_of
from bridge.system import environment

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY|(SSH|DB)PASS)(_|$)"
    r"|(^|_)(KEY|PASS|PAT|AUTH|AUTHORIZATION|JWT|COOKIE|WEBHOOK)(_|$)|_PWD$|^(BW|OP)_SESSION|^OTEL_.*_HEADERS$",
    re.I,
)
# These say where a secret is, or how it is used.
_PLAIN_NAME = re.compile(r"_(FILE|PATH|DIR|SOCK|TYPE|MODE|PROVIDERS?|STORE|PUBLIC_KEY)$|^GIT_CONFIG_KEY_\d+$", re.I)
_SWITCH = re.compile(r"|\d|true|false|yes|no|on|off", re.I)
# A token often stands alone where the user's name would.
URL_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@]*:(?P<password>[^\s/]+)|(?P<token>[\w-]{20,}))@")
_SECRET_VALUE = re.compile(
    r"\b(password|pwd|AccountKey)=[^\s;&]|\bauthorization: |-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|^(gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-ant-|sk-proj-)[\w-]{16,}$",
    re.I,
)

_PLACES = """
    ~/.ssh ~/.gnupg ~/.netrc ~/.git-credentials ~/.pgpass ~/.my.cnf ~/.password-store ~/.aws ~/.azure ~/.oci ~/.kube
    ~/.s3cfg ~/.boto ~/.vault-token ~/.docker/config.json ~/.terraform.d/credentials.tfrc.json
    ~/.pulumi/credentials.json ~/.fly/config.yml ~/.databrickscfg ~/.pypirc ~/.gem/credentials ~/.bash_history
    ~/.zsh_history ~/Library/Keychains $XDG_CONFIG_HOME/gh $XDG_CONFIG_HOME/glab-cli $XDG_CONFIG_HOME/tea
    $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/gcloud $XDG_CONFIG_HOME/doctl $XDG_CONFIG_HOME/op $XDG_CONFIG_HOME/rclone
    $XDG_CONFIG_HOME/sops $XDG_CONFIG_HOME/git/credentials $XDG_CONFIG_HOME/containers/auth.json
    $XDG_CONFIG_HOME/github-copilot $XDG_DATA_HOME/keyrings $XDG_CACHE_HOME/huggingface/token
    $XDG_CACHE_HOME/huggingface/stored_tokens ~/.secrets
"""
# A browser's profile holds its logins, among them the token with which `abg web` takes a page for the person.
_BROWSERS = """
    $SETTINGS/chromium $SETTINGS/Chromium $SETTINGS/google-chrome $SETTINGS/Google/Chrome $SETTINGS/BraveSoftware
    $SETTINGS/microsoft-edge $SETTINGS/vivaldi $SETTINGS/Vivaldi $SETTINGS/Arc $SETTINGS/Firefox $SETTINGS/mozilla
    ~/.mozilla ~/snap/firefox ~/snap/chromium ~/.var/app/org.mozilla.firefox ~/.var/app/org.chromium.Chromium
    ~/.var/app/com.google.Chrome ~/Library/Containers/com.apple.Safari
"""
# Sockets outside /run, through which a command could sign as the person, or start a container that holds their home.
_SOCKETS = """
    ~/.1password ~/.docker/run ~/.docker/desktop ~/.colima ~/.lima ~/.rd/docker.sock ~/.orbstack/run
    $XDG_DATA_HOME/containers/podman/machine /var/snap/lxd/common/lxd/unix.socket /var/lib/incus/unix.socket
"""
# Their logins, and the settings in which their keys and their servers' tokens are kept.
_AGENTS_PLACES = """
    ~/.claude.json $CLAUDE_CONFIG_DIR/.claude.json $CLAUDE_CONFIG_DIR/.credentials.json
    $CLAUDE_CONFIG_DIR/settings.json $CLAUDE_CONFIG_DIR/backups $CODEX_HOME/auth.json $CODEX_HOME/.credentials.json
    $CODEX_HOME/config.toml ~/.gemini/oauth_creds.json ~/.gemini/.env ~/.qwen/oauth_creds.json
    $XDG_DATA_HOME/opencode/auth.json
"""
# Hidden if they set a secret variable, which a command would get back by starting a shell. So is what they source.
_START_UP_FILES = """
    ~/.profile ~/.bash_profile ~/.bashrc ~/.zshenv ~/.zprofile ~/.zshrc $XDG_CONFIG_HOME/fish/config.fish ~/.env
    ~/.envrc
"""
_SOURCING = re.compile(r"(?:^|\s)(?:source|\.) +([^\s;]+)")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export +|set +-\w+ +|(?=[A-Z_]+=))(\w+)[= ]["']?([^\s"'$`]+)""")
_PLACE_NAMES = """
    GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE KUBECONFIG GH_CONFIG_DIR
    GNUPGHOME NETRC PGPASSFILE SSH_AUTH_SOCK
"""
_PLACE_VARIABLES = _PLACE_NAMES.split()
AGENTS_KEYS = (*environment.CLAUDE_SECRETS, *environment.CODEX_SECRETS)


def looks_secret(name: str, value: str) -> bool:
    if URL_LOGIN.search(value) or _SECRET_VALUE.search(value):
        return True
    is_plain = _PLAIN_NAME.search(name) or _SWITCH.fullmatch(value) or name in _PLACE_VARIABLES
    return bool(_SECRET_NAME.search(name)) and not is_plain


def secret_variables(environ: Mapping[str, str], passed: Collection[str] = ()) -> list[str]:
    """The names of those to withhold: all that look secret, less those that the person has `passed`."""
    names = {name for name, value in environ.items() if name in AGENTS_KEYS or looks_secret(name, value)} - {*passed}
    # These cannot be passed. Though an agent lacks them, its shell's start-up files may set them again.
    names |= environment.forge_keys(environ)
    if any(name.startswith("GIT_CONFIG_VALUE_") for name in names):
        names.add("GIT_CONFIG_COUNT")  # Git would refuse to run with one of its values missing.
    return sorted(names)


def without_logins(text: str) -> str:
    """With no user and password in any URL."""
    return URL_LOGIN.sub("", text)


def logins_in_urls(text: str) -> list[str]:
    """Each password, or token that stands alone."""
    return [found["password"] or found["token"] for found in URL_LOGIN.finditer(text)]


def places(environ: Mapping[str, str]) -> Iterator[str]:
    yield from (expanded(place, environ) for place in (_PLACES + _BROWSERS + _SOCKETS + _AGENTS_PLACES).split())
    yield from _named_by(_PLACE_VARIABLES, environ)
    yield from re.findall("^unix://(/.*)", environ.get("DOCKER_HOST", ""))
    own = [expanded(place, environ) for place in _START_UP_FILES.split()]
    sourced = [re.sub(r'["{}]', "", word) for path in own for word in _SOURCING.findall(text_of(path))]
    tokens = environment.forge_keys(environ)
    for path in filter(os.path.isabs, [*own, *(expanded(place, environ) for place in sourced)]):
        if any(name in tokens or looks_secret(name, value) for name, value in _ASSIGNMENT.findall(text_of(path))):
            yield path


def passed_places(environ: Mapping[str, str], passed: Collection[str]) -> Iterator[str]:
    """Without these, a variable that the person has passed would be of no use."""
    yield from _named_by([name for name in passed if name in _PLACE_VARIABLES], environ)
    if "SSH_AUTH_SOCK" in passed:
        yield expanded("~/.ssh/known_hosts", environ)


def _named_by(names: Collection[str], environ: Mapping[str, str]) -> Iterator[str]:
    for name in names:
        yield from filter(os.path.isabs, environ.get(name, "").split(os.pathsep))
