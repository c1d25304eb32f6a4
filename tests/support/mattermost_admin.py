"""The Mattermost test server with the calls that set up a team, and those that change posts."""

from tests.support.loopback import Response
from tests.support.mattermost import MattermostServer
from tests.support.mattermost_routing import ApiError, forbidden, route

OK = {"status": "OK"}


class AdministeredServer(MattermostServer):
    def __init__(self):
        super().__init__()
        self.admin_token = self.add_token("sysadmin")
        self._passwords = {}

    def _admin_request(self, request, me, *required):
        if me != self.tokens[self.admin_token]:
            raise forbidden()
        body = request.json() if required else {}
        if not all(body.get(key) for key in required):
            raise ApiError(400, "api.context.invalid_body_param.app_error")
        return body

    def _dispatch(self, request, path):
        if (request.method, path) != ("POST", "/api/v4/users/login"):
            return super()._dispatch(request, path)
        name, password = request.json()["login_id"], request.json()["password"]
        if self._passwords.get(name) != password:
            raise ApiError(401, "api.user.login.invalid_credentials_email_username")
        return Response(self.users[self.user_id(name)], 200, {"Token": self.add_token(name)})

    @route("POST", "/users")
    def _create_user(self, request, me):
        body = self._admin_request(request, me, "email", "username", "password")
        self._passwords[body["username"]] = body["password"]
        return Response(self.users[self.add_user(body["username"])], 201)

    @route("POST", "/teams")
    def _create_team(self, request, me):
        body = self._admin_request(request, me, "name", "display_name", "type")
        team_id = self.add_team(body["name"], body["display_name"], joined=False)
        self.teams[team_id]["members"].add(me)
        return Response(self._team(me, team_id), 201)

    @route("DELETE", "/teams/{}")
    def _archive_team(self, request, me, team_id):
        self._admin_request(request, me)
        self.teams[team_id]["delete_at"] = self.advance(ms=1)
        return OK

    @route("DELETE", "/users/{}")
    def _deactivate_user(self, request, me, user_id):
        self._admin_request(request, me)
        self.users[user_id]["delete_at"] = self.advance(ms=1)
        return OK

    @route("POST", "/teams/{}/members")
    def _add_team_member(self, request, me, team_id):
        body = self._admin_request(request, me, "team_id", "user_id")
        self.teams[team_id]["members"].add(body["user_id"])
        return Response(body, 201)

    @route("POST", "/channels")
    def _create_channel(self, request, me):
        body = self._admin_request(request, me, "team_id", "name", "display_name", "type")
        path = f"{self.teams[body['team_id']]['name']}/{body['name']}"
        made = self.add_channel(
            path, body["display_name"], private=body["type"] == "P", joined=False
        )
        self.join(made, me)
        return Response(self.channel_json(self.channels[made]), 201)

    @route("POST", "/channels/{}/members")
    def _add_member(self, request, me, channel_id):
        user_id = self._admin_request(request, me, "user_id")["user_id"]
        if user_id not in self.teams[self.channels[channel_id].team_id]["members"]:
            raise ApiError(404, "app.team.get_member.missing.app_error")
        self.join(channel_id, user_id)
        self.post(channel_id, "added to the channel", me, type="system_add_to_channel")
        return Response({"channel_id": channel_id, "user_id": user_id}, 201)

    @route("DELETE", "/channels/{}/members/{}")
    def _remove_member(self, request, me, channel_id, user_id):
        self._admin_request(request, me)
        if user_id not in self.channels[channel_id].members:
            raise ApiError(404, "app.channel.get_member.missing.app_error")
        self.leave(channel_id, user_id)
        self.post(channel_id, "removed from the channel", me, type="system_remove_from_channel")
        return OK

    @route("DELETE", "/posts/{}")
    def _delete_post(self, request, me, post_id):
        self.delete(self._live_post(me, post_id).id)
        return OK

    @route("POST", "/posts/{}/(pin|unpin)")
    def _pin_post(self, request, me, post_id, action):
        self.edit(self._live_post(me, post_id).id, pinned=action == "pin")
        return OK

    @route("POST", "/reactions")
    def _add_reaction(self, request, me):
        body = request.json()
        post = self._live_post(me, body["post_id"])
        if body["user_id"] != me:
            raise forbidden()
        if (me, body["emoji_name"]) not in post.reactions:
            self.react(post.id, body["emoji_name"], me)
        return body
