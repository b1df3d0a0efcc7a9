"""The app's guards, tried from this computer on an app that the tests started."""

import http.client
import socket

import pytest

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def get(app, path, *, cookie=True, **headers):
    if cookie:
        headers["Cookie"] = f"cytorule_{app.port}={app.key if cookie is True else cookie}"
    connection = http.client.HTTPConnection("127.0.0.1", app.port, timeout=60)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response
    finally:
        connection.close()


@pytest.mark.parametrize(
    "path", ["/", "/runs", "/file/patients/train.csv", "/favicon.ico", "/?key=wrong", "/?key=%C3%A9"]
)
@pytest.mark.parametrize("cookie", [False, "wrong"])
def test_every_request_needs_the_key(app, path, cookie):
    assert get(app, path, cookie=cookie).status == 403


def test_the_key_is_traded_for_a_cookie_that_scripts_and_other_sites_cannot_use(app):
    response = get(app, f"/runs?key={app.key}", cookie=False)
    assert (response.status, response.headers["Location"]) == (307, f"{app.origin}/runs")
    assert {"httponly", "samesite=strict"} <= set(response.headers["Set-Cookie"].lower().split("; "))
    assert get(app, "/runs").status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_key(app, headers):
    assert get(app, "/runs", **headers).status == 403
    assert get(app, f"/runs?key={app.key}", **headers).status == 403
    assert get(app, SOCKET, **UPGRADE, **({"Origin": app.origin} | headers)).status == 403


def test_a_socket_needs_the_cookie_and_the_apps_own_origin(app):
    assert get(app, SOCKET, Origin=app.origin, **UPGRADE).status == 101
    assert get(app, SOCKET, **UPGRADE).status == 403
    assert get(app, SOCKET, cookie=False, Origin=app.origin, **UPGRADE).status == 403


def test_it_listens_on_one_loopback_address_alone(app):
    """A server on every address would hold the port on 127.0.0.2 too."""
    with socket.socket() as other:
        try:
            other.bind(("127.0.0.2", 0))
        except OSError:
            pytest.skip("this system has only one loopback address")
    with socket.socket() as other:
        other.bind(("127.0.0.2", app.port))
        assert other.getsockname() == ("127.0.0.2", app.port)


def test_no_file_outside_the_folder_is_served(app):
    secret = app.folder.parent / "secret.csv"
    secret.write_text("sample,label\nhidden-name,aml\n")
    (app.folder / "link.csv").symlink_to(secret)
    (app.folder / "linked").symlink_to(secret.parent, target_is_directory=True)
    try:
        for name in (
            "../secret.csv",
            "%2e%2e/secret.csv",
            str(secret),
            "link.csv",
            "linked/secret.csv",
            "a%00b",
        ):
            assert get(app, f"/file/{name}").status == 404, name
            assert b"hidden-name" not in get(app, f"/sheet?name={name}").body
    finally:
        (app.folder / "link.csv").unlink()
        (app.folder / "linked").unlink()
    assert b"P001" in get(app, "/sheet?name=patients/train.csv").body
    assert get(app, "/file/patients/train.csv").body == (app.folder / "patients/train.csv").read_bytes()


def test_a_page_from_the_folder_is_shown_in_a_sandbox(app):
    (app.folder / "page.html").write_text("<p>anyone's</p>")
    policy = get(app, "/file/page.html?show=true").headers["Content-Security-Policy"]
    assert (
        policy.startswith("sandbox ") and "allow-same-origin" not in policy and "default-src 'none'" in policy
    )
