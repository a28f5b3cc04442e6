"""The private server's entry point. It runs in Label Studio's environment, so it imports nothing of this package."""

import gc
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


def exit_with_parent() -> None:
    """Standard input closes however the parent ends, so no server is ever left behind. See `hitl.core.parent`."""
    pipe = os.dup(0)  # on Windows, NumPy hangs as it loads while a thread reads standard input itself
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(pipe, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def stay_offline() -> None:
    """Label Studio fetches tips from the internet whatever its settings say, so only loopback resolves."""
    resolve = socket.getaddrinfo

    def loopback_only(host: Any, *arguments: Any, **options: Any) -> Any:
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(f"this private server does not contact {host}")
        return resolve(host, *arguments, **options)

    socket.getaddrinfo = loopback_only


def build_database() -> None:
    """Make a new database straight from the models, in one transaction: replaying every migration is far slower.

    `experiments/studio.py --schema` checks that both give one schema. An existing database migrates as usual.
    """
    from django.apps import apps
    from django.core.management import call_command
    from django.db import connection, transaction
    from django.db.migrations.loader import MigrationLoader
    from django.db.migrations.recorder import MigrationRecorder
    from django.test import override_settings
    from django.urls import get_resolver

    if connection.introspection.table_names():
        return
    get_resolver().check()  # some models are imported by their views only
    migrations = MigrationLoader(None).disk_migrations
    with connection.constraint_checks_disabled(), transaction.atomic():
        with override_settings(MIGRATION_MODULES={app.label: None for app in apps.get_app_configs()}):
            call_command("migrate", run_syncdb=True, verbosity=0)
        recorder = MigrationRecorder(connection)
        for app, name in {*migrations, *(key for migration in migrations.values() for key in migration.replaces)}:
            recorder.record_applied(app, name)


def restore_login() -> None:
    """Label Studio sets the login only when it creates the account, so a lost login file would lock its owner out."""
    from rest_framework.authtoken.models import Token
    from users.models import User

    username, password, token = (os.environ[f"LABEL_STUDIO_{name}"] for name in ("USERNAME", "PASSWORD", "USER_TOKEN"))
    for user in User.objects.filter(email=username).exclude(auth_token__key=token):
        user.set_password(password)
        user.save()
        Token.objects.filter(user=user).delete()
        Token.objects.create(user=user, key=token)


def with_keys(respond: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Django middleware that adds keys.js to every page."""
    script = b"<script>%s</script></head>" % Path(__file__).with_name("keys.js").read_bytes()

    def middleware(request: Any) -> Any:
        response = respond(request)
        if not response.streaming and response.get("Content-Type", "").startswith("text/html"):
            response.content = response.content.replace(b"</head>", script, 1)
        return response

    return middleware


if __name__ == "__main__":
    exit_with_parent()
    stay_offline()
    gc.set_threshold(200_000)  # starting and syncing make millions of objects, and collecting often slows both

    from django.conf import settings
    from label_studio import server

    server._setup_env()
    settings.MIDDLEWARE.append("__main__.with_keys")
    build_database()
    server._apply_database_migrations()
    restore_login()
    server.main()
