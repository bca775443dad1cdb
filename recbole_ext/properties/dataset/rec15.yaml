# RecSys Challenge 2015, filtered as in the TDBSR paper:
# convert yoochoose-clicks.dat yoochoose-buys.dat --name=rec15
item_inter_num_interval: "[5,inf)"
user_target_num_interval: "[5,inf)"
train_short_users: false
