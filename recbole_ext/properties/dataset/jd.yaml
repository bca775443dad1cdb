# JD.com's JData 2019, split as multi-behavior papers split it.
train_short_users: false
