# Settings of RecBole's own sequential models, and of a user's. Each also has its RecBole YAML.

multi_step: auto          # Later steps: feedback of the top item, reuse of the list, or the better
history_events: auto      # With behaviors: read all events, target events, or the better of the two
enable_amp: false
