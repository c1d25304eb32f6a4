# Create the app at https://api.slack.com/apps with "From a manifest", in your own workspace.
# Leave distribution off: Slack throttles distributed apps to 15 messages a minute.
# Give Backscroll an app of its own. Slack sends each event to only one of an app's connections,
# so on a chat bot's app Backscroll would take the bot's messages.
display_information:
  name: Backscroll
  description: Reads channel history so that it can be searched. Never posts.
features:
  bot_user:
    display_name: backscroll
oauth_config:
  scopes:
    bot:
      - channels:history # messages of the public channels that it is invited to
      - channels:read # channel names
      - files:read # uploads
      - groups:history # private channels; if you index none, drop groups:* and the group events
      - groups:read
      - pins:read # to hear of pins
      - reactions:read # to hear of reactions
      - users:read # authors' and mentioned people's names
      - users:read.email # for access by person: matches people with their Drive and Mattermost accounts
settings:
  event_subscriptions:
    bot_events:
      - app_uninstalled
      - channel_archive
      - channel_created
      - channel_deleted
      - channel_id_changed
      - channel_left
      - channel_rename
      - channel_unarchive
      - file_change
      - file_deleted
      - file_unshared
      - group_archive
      - group_deleted
      - group_left
      - group_rename
      - group_unarchive
      - member_joined_channel
      - member_left_channel
      - message.channels
      - message.groups
      - pin_added
      - pin_removed
      - reaction_added
      - reaction_removed
      - team_join
      - tokens_revoked
      - user_change
  org_deploy_enabled: false # true to install it for a whole Enterprise Grid organisation
  socket_mode_enabled: true
  token_rotation_enabled: false
