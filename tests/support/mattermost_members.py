"""The Mattermost test server's routes about people and memberships, with the real one's traps."""

from urllib.parse import unquote

from tests.support.mattermost_routing import ApiError, forbidden, route, window


class MattermostMembers:
    def profile(self, me, user_id):
        user = self.users[user_id]
        return user if self.shows_email or user_id == me else user | {"email": ""}

    def _user_with(self, me, field, value):
        for user in self.users.values():
            if user[field] == unquote(value).lower():
                return self.profile(me, user["id"])
        raise ApiError(404, "app.user.missing_account.const")

    def _membership(self, user_id, **place):
        guest = self.users[user_id]["roles"] == "system_guest"
        return {"user_id": user_id, "scheme_guest": guest, "scheme_user": not guest} | place

    def _members_of(self, me, channel_id):
        """Only a member may ask, even of a public channel. Deactivated people are listed too."""
        if channel_id not in self.channels or me not in self.channels[channel_id].members:
            raise forbidden()
        return self.channels[channel_id].members

    @route("GET", "/config/client")
    def _get_client_settings(self, request, me):
        settings = {
            "EnableCompliance": self.compliance,
            "ShowEmailAddress": self.shows_email,
            "RequireEmailVerification": self.verifies_email,
        }
        return {key: str(value).lower() for key, value in settings.items()}

    @route("GET", "/users/username/{}")
    def _get_user_by_name(self, request, me, username):
        return self._user_with(me, "username", username)

    @route("GET", "/users/email/{}")
    def _get_user_by_email(self, request, me, email):
        if not self.shows_email:
            raise ApiError(403, "api.user.get_user_by_email.permissions.app_error")
        return self._user_with(me, "email", email)

    @route("POST", "/teams/{}/members/ids")
    def _get_team_members(self, request, me, team_id):
        self._team(me, team_id)
        members = self.teams[team_id]["members"]
        asked = [one for one in request.json() if one in members]
        return [self._membership(one, team_id=team_id, delete_at=0) for one in asked]

    @route("GET", "/teams/{}/members/{}")
    def _get_team_member(self, request, me, team_id, user_id):
        """A former member is answered too."""
        self._team(me, team_id)
        team = self.teams[team_id]
        if user_id not in team["members"] | team["former_members"]:
            raise ApiError(404, "app.team.get_member.missing.app_error")
        left_ms = 0 if user_id in team["members"] else self.now_ms
        return self._membership(user_id, team_id=team_id, delete_at=left_ms)

    @route("GET", "/channels/{}/members")
    def _list_channel_members(self, request, me, channel_id):
        members, (offset, size) = sorted(self._members_of(me, channel_id)), window(request)
        self._chance.shuffle(members)  # no order, so pages may overlap and miss people
        page = members[offset : offset + size]
        return [self._membership(one, channel_id=channel_id) for one in page]

    @route("POST", "/channels/{}/members/ids")
    def _get_channel_members(self, request, me, channel_id):
        members = self._members_of(me, channel_id)
        asked = [one for one in request.json() if one in members]
        return [self._membership(one, channel_id=channel_id) for one in asked]
