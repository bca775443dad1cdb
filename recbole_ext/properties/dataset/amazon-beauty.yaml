# RecBole's download is the full 2014 rating set; the papers use its 5-core.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
unload_col: {item: [sales_type]}
text_encoder: sentence-transformers/all-MiniLM-L6-v2
train_short_users: false
