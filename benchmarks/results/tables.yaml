# The tables that benchmarks/results.py writes. A page takes one between two lines of its own:
#   <!-- table: NAME -->
#   <!-- end of table -->
#
# command    Shown above the table.
# runs       Patterns of run folders under --runs, in the rows' order. Runs that differ only in
#            dataset, k and seed make one row, named by its model and settings or by `NAME=pattern`.
#            Their figures are saved here as NAME.csv.
# output     In place of runs: a file here that holds a timing script's standard output.
# machine    Only if the runs or the output do not name it.
# columns    By default HR@10,NDCG@10.
# ranking    all (the default), unseen, or all,unseen.
# reference  The row that the others are tested against. By default, the best on validation.
# rules      true adds the four rules, as the runs scored them.
# layout     models (the default), steps, history_length, item_popularity; or headline, which sets
#            the first row that is among `ours` beside the best that is no variant of those.
# labels     Names to show for datasets.
# published  Figures from papers: a row, or with headline a column, with a text for each cell.

headline:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=MODEL --dataset=NAME
  runs:
    - amazon-beauty-k1-GCB*
    - TextSASRec=amazon-beauty-k1-TextSASRec-ranker*
    - amazon-beauty-k1-[!T]*
    - jd-k1-TDBSR*
    - jd-k1-*
  layout: headline
  ours: [GCB, TDBSR]
  reference: GCB
  ranking: unseen
  rules: true
  labels: {amazon-beauty: Amazon Beauty}

by-date:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=MODEL --dataset=NAME --refit=false
  runs: ["GCB=date-journey-GCB*", "GCB=date-globo-GCB*", "TDBSR=retailrocket-TDBSR*"]
  layout: headline
  ours: [GCB, TDBSR]
  rules: true
  labels: {journey: Groceries, globo: Hours of news, retailrocket: Retail Rocket}

beauty:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=MODEL --dataset=amazon-beauty
  runs: ["amazon-beauty-k1-GCB*", "amazon-beauty-k1-*"]
  ranking: all,unseen
  reference: GCB
  rules: true

beauty-ahead:
  machine: an AMD EPYC without bfloat16
  command: recbole-ext --model=MODEL --dataset=amazon-beauty --target_len=K
  runs: ["amazon-beauty-k[23]-GCB", "amazon-beauty-k[23]-*"]
  ranking: unseen
  reference: GCB
  rules: true

beauty-parts:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=GCB --dataset=amazon-beauty
  runs:
    - GCB=amazon-beauty-k1-GCB-2020
    - Without semantic IDs=parts-no-ids
    - Without text=parts-no-text
    - Without the ranker=parts-no-ranker
  ranking: unseen
  reference: GCB

fpmc-and-bert4rec:
  command: recbole-ext benchmark --models=FPMC:tuned,BERT4Rec:tuned --dataset=amazon-beauty,amazon-cell-phones-accessories --target_len=1,2,3
  output: fpmc_and_bert4rec.txt
  machine: an NVIDIA H100, but for two of FPMC's runs on an AMD EPYC

jd:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=MODEL --dataset=jd
  runs: ["jd-k1-TDBSR*", "jd-k1-*"]
  ranking: all,unseen
  reference: TDBSR
  rules: true

jd-presets:
  command: recbole-ext benchmark --suite=jd
  output: jd_presets.txt
  machine: two cores of an AMD EPYC

jd-by-popularity:
  machine: an AMD EPYC with bfloat16
  command: recbole-ext --model=MODEL --dataset=jd
  runs: ["jd-k1-TDBSR*", "jd-k1-*"]
  reference: TDBSR
  layout: item_popularity

new-items:
  command: python benchmarks/new_items.py --full_run=DIR
  output: new_items.txt
  machine: one core of an AMD EPYC without bfloat16

updates-groceries:
  command: python benchmarks/updates.py --dataset=journey
  output: updates_journey.txt
  machine: one core of an AMD EPYC without bfloat16

updates-news:
  command: python benchmarks/updates.py --dataset=globo --users=0.1
  output: updates_globo.txt
  machine: one core of an AMD EPYC without bfloat16

whole-runs:
  command: python benchmarks/run_times.py GCB:amazon-beauty TDBSR:jd GCB:ml-100k GCB:journey GCB:globo
  output: whole_runs.txt
  machine: two cores of an AMD EPYC with bfloat16

rectools:
  command: python benchmarks/rectools_race.py time --peer_python=PATH
  output: rectools.txt
  machine: two cores of an AMD EPYC with bfloat16, with RecTools 0.19

large-events:
  command: python benchmarks/large_events.py
  output: large_events.txt
  machine: two cores of an AMD EPYC with bfloat16

start-up:
  command: python benchmarks/start_up.py DIR...
  output: start_up.txt
  machine: two cores of an AMD EPYC with bfloat16

service:
  command: python benchmarks/service.py DIR
  output: service.txt
  machine: two cores of an AMD EPYC without bfloat16

baseline-speed:
  command: python benchmarks/baseline_speed.py --seconds=2
  output: baseline_speed.txt
  machine: one core of an AMD EPYC without bfloat16

same-weights-speed:
  command: python benchmarks/t5_speed.py; python benchmarks/tdbsr_speed.py; python benchmarks/recbole_speed.py
  output: same_weights_speed.txt
  machine: two cores of an AMD EPYC
