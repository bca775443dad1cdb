# As in RecBole's session-based example: the files come split, and a session is the user.
USER_ID_FIELD: session_id
benchmark_filename: [train, test]
