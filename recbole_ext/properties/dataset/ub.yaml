# Taobao's UserBehavior, filtered as in the TDBSR paper: convert UserBehavior.csv --name=ub
item_inter_num_interval: "[10,inf)"
user_target_num_interval: "[5,inf)"
train_short_users: false
