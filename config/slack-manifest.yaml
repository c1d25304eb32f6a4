# Create the app at https://api.slack.com/apps with "From a manifest", in your own workspace.
# Leave distribution off: Slack throttles distributed apps to 15 messages a minute.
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
      - groups:history # private channels; drop this and the next if you index none
      - groups:read
      - users:read # authors' and mentioned people's names
settings:
  org_deploy_enabled: false # true to install it for a whole Enterprise Grid organisation
  socket_mode_enabled: false
  token_rotation_enabled: false
