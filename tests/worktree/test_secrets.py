"""The person's secrets in a task's files: named, and in no diff or commit."""

import json
from pathlib import Path

import pytest

from bridge.worktree import baseline, changes, commits, known_secrets, restore, review_diff
from bridge.worktree.errors import TreeError
from bridge.worktree.snapshots import Snapshots
from tests.worktree.helpers import COMMIT, build, sh

TOKEN = "planted0token1with2digits3"
KEY = f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n{'planted9' * 8}\n-----END PRIVATE KEY-----\n"


def shown(store, old, new):
    """Why each file is hidden, and every diff that could be sent."""
    texts = review_diff.render(store, old, new, 90_000) + changes.patch(store, old, new)
    return {change.path: change.hidden for change in changes.between(store, old, new)}, texts


def under_review(store, repo):
    return shown(store, *baseline.of(store, str(repo))[1:])


def history(repo):
    return sh(repo, "git cat-file --batch-all-objects --batch | tr -d '\\0'")


def test_a_review_names_secret_files_and_shows_examples_and_committed_keys(store, repo):
    (repo / "test.pem").write_text(KEY.replace("planted", "fixture"))
    sh(repo, f"echo PORT=1 > .env.development; {COMMIT}; echo renewed >> test.pem; echo PORT=2 > .env.development")
    (repo / "sub" / "deploy").write_text(KEY)
    (repo / "account.json").write_text(json.dumps({"type": "service_account", "private_key": KEY}, indent=1))
    (repo / "prod.env").write_text("A=planted\r\n", encoding="utf-16")
    sh(repo, f"echo A=planted > .env; git add .env; echo _authToken={TOKEN} > .npmrc; echo fund=false > sub/.npmrc")
    sh(repo, "echo API_KEY=your-key > .env.example; echo 'def load(): pass' > secrets.py")
    hidden, texts = under_review(store, repo)
    secret = {".env", ".npmrc", "account.json", "prod.env", "sub/deploy"}
    assert {path for path, why in hidden.items() if why} == secret and ".env (looks secret" in texts
    assert "planted" not in texts
    assert all(f"+{line}" in texts for line in ("renewed", "PORT=2", "fund=false", "API_KEY=your-key", "def load"))


def test_a_key_in_source_or_in_a_committed_env_is_masked_and_the_rest_is_shown(store, repo):
    sh(repo, f"echo DB_PASSWORD=the-project > .env; echo the-project > name; {COMMIT}; echo API_KEY={TOKEN} >> .env")
    sh(repo, f'echo \'connect("{TOKEN}", "the-project")\' > app.py')
    hidden, texts = under_review(store, repo)
    assert not any(hidden.values()) and TOKEN not in texts
    assert '+connect("[secret API_KEY]", "the-project")' in texts


def test_the_persons_deny_rules_hold_for_committed_files_too(store, repo, tmp_path):
    sh(tmp_path, "mkdir .claude")
    rules = ["Read(./sub/**)", "Read(*.vault)", f"Read(/{repo}/a)"]
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"permissions": {"deny": rules}}))
    sh(repo, "echo planted | tee a sub/b x.vault; echo fine > z")
    span = baseline.of(store, str(repo))[1:]
    sh(tmp_path, "rm -r .claude")  # As for an export from another shell.
    hidden, texts = shown(store, *span)
    assert hidden == {"a": "denied", "sub/b": "denied", "x.vault": "denied", "z": ""} and "planted" not in texts


def test_in_place_a_file_stays_unshown_when_a_builder_stops_ignoring_it_and_undo_spares_it(store, repo):
    sh(repo, f"printf 'local.yml\\nprivate/\\n' > .gitignore; {COMMIT}; mkdir private")
    sh(repo, "echo planted | tee .env local.yml private/notes")
    store.note_ignored(str(repo))
    start = store.take(str(repo)).id
    sh(repo, "echo node_modules > .gitignore; echo more >> .env")
    hidden, texts = shown(store, start, now := store.take(str(repo)).id)
    assert hidden == {".env": "secret", ".gitignore": "", "local.yml": "was_ignored", "private/notes": "was_ignored"}
    assert "planted" not in texts and under_review(store, repo)[0]["local.yml"] == "was_ignored"
    restore.undo(store, str(repo), now, start)
    assert sh(repo, "cat .env local.yml private/notes").split() == ["planted"] * 3


def test_no_commit_or_kept_ref_holds_a_secret_file(trees, repo):
    sh(repo, f"echo local.yml | tee .gitignore > .worktreeinclude; {COMMIT}; echo planted > local.yml")
    work = build(trees, "t1", "echo new > a; : > .gitignore; cp local.yml .env")
    assert trees.exposed("t1") == ["local.yml"]
    commit = trees.commit("t1", work, "abg/t1-x", "Do it").commit
    assert sh(repo, f"git show --name-only --format= {commit}").split() == [".gitignore", "a"]
    assert trees.remove("t1", work) and "planted" not in history(repo)


def test_a_copy_of_an_included_secret_is_found_and_reaches_no_diff_or_commit(trees, repo):
    sh(repo, f"printf 'local.yml\\n.env\\n' | tee .gitignore > .worktreeinclude; echo shared-default > doc; {COMMIT}")
    sh(repo, "printf 'db:\\n  password: \"planted pass\"\\n  host: db.example.com\\n' > local.yml")
    sh(repo, f"printf 'export STRIPE={TOKEN}\\nSECRET=shared-default\\nNAME=my-project-name\\n' > .env")
    work = build(
        trees, "t1", "cp .env sub/vars; cp local.yml db.yml; echo db.example.com shared-default my-project-name > a"
    )
    found = commits.copies_in(trees.store, work)
    assert {path: [*each.values()] for path, each in found.items()} == {"db.yml": ["password"], "sub/vars": ["STRIPE"]}
    assert "planted" not in shown(trees.store, work.start, work.snapshot)[1]
    with pytest.raises(TreeError, match=r"hold a secret of yours: db\.yml, sub/vars"):
        trees.commit("t1", work, "abg/t1-x", "Do it")
    trees.show_committed("t1", work)
    kept = trees.remove("t1", work)
    assert "STRIPE=[secret STRIPE]" in sh(repo, f"git show {kept}:sub/vars") and "planted" not in history(repo)


def test_a_variables_value_stays_masked_for_a_process_that_lacks_the_variable(pair, repo, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", TOKEN)
    store = Snapshots(pair)
    start = store.take(str(repo)).id
    sh(repo, "echo $DEPLOY_TOKEN > a")
    now = store.take(str(repo)).id
    monkeypatch.delenv("DEPLOY_TOKEN")
    monkeypatch.setattr(known_secrets, "_masks", {})
    assert "+[secret DEPLOY_TOKEN]" in changes.patch(Snapshots(pair), start, now)
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path(pair.dir).rglob("*") if path.is_file())


def test_a_password_that_is_the_projects_own_name_spoils_no_text(pair, repo, monkeypatch):
    sh(repo, f"echo 'import bookshop' > app.py; {COMMIT}")
    monkeypatch.setenv("DATABASE_URL", "postgres://bookshop:bookshop@localhost/bookshop")
    monkeypatch.setenv("SMTP_PASSWORD", "sunshine")
    monkeypatch.setattr(known_secrets, "_masks", {})
    assert Snapshots(pair).mask.text("Add bookshop/cart.py, sunshine") == "Add bookshop/cart.py, [secret SMTP_PASSWORD]"


def test_keys_are_known_under_any_name_and_in_an_ignored_directory_of_secrets(store, repo):
    sh(repo, f"echo secrets/ > .gitignore; {COMMIT}; mkdir secrets; echo API_KEY={TOKEN} > secrets/prod.env")
    (repo / "deploy").write_text(KEY)
    assert "planted" not in store.mask.text(TOKEN + KEY)
