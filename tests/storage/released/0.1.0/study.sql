BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE spectune_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT spectune_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "spectune_alembic_version" VALUES('0001');
CREATE TABLE spectune_experiments (
	id INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	conditions JSON NOT NULL, 
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "spectune_experiments" VALUES(1,'','{"model": "acme/target", "model revision": "6993acec944a2df6f2688ea4ed534fb18b5ee8ee", "profile": "a97b46395d65fc30", "load": {"1 stream": 1.0, "2 streams": 1.0}, "goal": ["throughput"], "server arguments": {"max-num-seqs": 64}, "environment": {"VLLM_ROCM_USE_AITER": "1"}, "vLLM version": "0.32.0", "hardware": {"platform": "rocm", "device": "AMD Instinct MI300X", "architecture": "gfx942", "gpus_per_server": 1}}','2027-01-02 11:43:27');
CREATE TABLE spectune_launches (
	id INTEGER NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	stage TEXT NOT NULL, 
	candidate JSON NOT NULL, 
	measurement JSON NOT NULL, 
	forgotten BOOLEAN NOT NULL, 
	finished_at DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT spectune_launch_number UNIQUE (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES spectune_experiments (id)
);
INSERT INTO "spectune_launches" VALUES(1,1,0,'search','{"drafter": null, "length": 0}','{"runs": [{"load": {"concurrency": 1, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 0, "draft_tokens": 0, "accepted": 0, "accepted_per_position": [], "generated": 298, "requests": 0, "prefix_hits": 0, "prefix_queries": 228, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}, {"load": {"concurrency": 2, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 0, "draft_tokens": 0, "accepted": 0, "accepted_per_position": [], "generated": 299, "requests": 0, "prefix_hits": 0, "prefix_queries": 243, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}], "failure": null, "scores": [{"conversation": 6, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8881707632122056}, {"conversation": 0, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.288811620265244}, {"conversation": 7, "turn": 0, "temperature": 0.0, "tokens": 18, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.963571224215298}, {"conversation": 1, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0007620310554137597, "wild_tokens": 0, "prompt_logprob": -2.1750909759957535}, {"conversation": 8, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8065477055267927}, {"conversation": 2, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8508692429552636}, {"conversation": 9, "turn": 0, "temperature": 0.0, "tokens": 23, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.1777067494965845}, {"conversation": 3, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.152389450664802}, {"conversation": 10, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.7138062314834506}, {"conversation": 4, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.0491061332882645}, {"conversation": 11, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.47520783629193}, {"conversation": 5, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2026381337083456}, {"conversation": 12, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.156973769685659}, {"conversation": 0, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.288811620265244}, {"conversation": 6, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8881707632122056}, {"conversation": 1, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0007620310554137597, "wild_tokens": 0, "prompt_logprob": -2.1750909759957535}, {"conversation": 7, "turn": 0, "temperature": 0.0, "tokens": 18, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.963571224215298}, {"conversation": 2, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8508692429552636}, {"conversation": 8, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8065477055267927}, {"conversation": 3, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.152389450664802}, {"conversation": 9, "turn": 0, "temperature": 0.0, "tokens": 23, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.1777067494965845}, {"conversation": 4, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.0491061332882645}, {"conversation": 10, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.7138062314834506}, {"conversation": 5, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2026381337083456}], "scoring_error": null, "probe_scores": [], "probe_error": null, "max_model_len": 8192, "tight_requests": [], "kv_cache_tokens": 400000, "attention_backends": ["TRITON_ATTN"], "seconds": {"launch": 0.5018815629991877, "warm-up": 0.3392480059992522, "measure": 9.236318966000908, "check": 0.5666151870009344, "stop": 0.10066666399870883}, "gpu_memory_held": false, "began_at": 1798890209.226942}',0,'2027-01-02 11:43:39');
INSERT INTO "spectune_launches" VALUES(2,1,1,'search','{"drafter": {"method": "draft_model", "draft": "acme/draft", "lengths": [4], "revision": "69d37cc6c351337fa5829f5af0c3ce7f9a1c6795", "options": {}, "server_args": {}, "env": {}, "source": "space.yaml", "variants": [], "fallbacks": [{"attention_backend": "TRITON_ATTN"}, {"attention_backend": "ROCM_AITER_FA"}], "fingerprint": null}, "length": 4}','{"runs": [{"load": {"concurrency": 1, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 78, "draft_tokens": 312, "accepted": 226, "accepted_per_position": [68, 58, 54, 46], "generated": 298, "requests": 0, "prefix_hits": 0, "prefix_queries": 228, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}, {"load": {"concurrency": 2, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 84, "draft_tokens": 336, "accepted": 236, "accepted_per_position": [73, 61, 53, 49], "generated": 299, "requests": 0, "prefix_hits": 0, "prefix_queries": 243, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}], "failure": null, "scores": [{"conversation": 6, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8895858154004668}, {"conversation": 0, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2950389286143182}, {"conversation": 7, "turn": 0, "temperature": 0.0, "tokens": 18, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.9649350818389186}, {"conversation": 1, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0007620310554137597, "wild_tokens": 0, "prompt_logprob": -2.1738563647846516}, {"conversation": 8, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8064505886886828}, {"conversation": 2, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.850896345174771}, {"conversation": 9, "turn": 0, "temperature": 0.0, "tokens": 23, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.178398453945189}, {"conversation": 3, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.1519508684749926}, {"conversation": 10, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.7182338994907167}, {"conversation": 4, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0003855245617719797, "wild_tokens": 0, "prompt_logprob": -2.0512171856104238}, {"conversation": 11, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.4781473357594317}, {"conversation": 5, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2042748314104377}, {"conversation": 12, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.1590696375113367}, {"conversation": 0, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2950389286143182}, {"conversation": 6, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8895858154004668}, {"conversation": 1, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0007620310554137597, "wild_tokens": 0, "prompt_logprob": -2.1738563647846516}, {"conversation": 7, "turn": 0, "temperature": 0.0, "tokens": 18, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.9649350818389186}, {"conversation": 2, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.850896345174771}, {"conversation": 8, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8064505886886828}, {"conversation": 3, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.1519508684749926}, {"conversation": 9, "turn": 0, "temperature": 0.0, "tokens": 23, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.178398453945189}, {"conversation": 4, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0003855245617719797, "wild_tokens": 0, "prompt_logprob": -2.0512171856104238}, {"conversation": 10, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.7182338994907167}, {"conversation": 5, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.2042748314104377}], "scoring_error": null, "probe_scores": [], "probe_error": null, "max_model_len": 8192, "tight_requests": [], "kv_cache_tokens": 360000, "attention_backends": ["TRITON_ATTN"], "seconds": {"launch": 0.28335894500014547, "warm-up": 0.13643987500108778, "measure": 3.269794459998593, "check": 0.5657834400008142, "stop": 0.1351705379984196}, "gpu_memory_held": false, "began_at": 1798890220.643524}',0,'2027-01-02 11:43:45');
INSERT INTO "spectune_launches" VALUES(3,1,2,'search','{"drafter": {"method": "draft_model", "draft": "acme/big-draft", "lengths": [4], "revision": "239932ffe62be470d8f531775e1f444a2ebcca6f", "options": {}, "server_args": {}, "env": {}, "source": "space.yaml", "variants": [], "fallbacks": [{"attention_backend": "TRITON_ATTN"}, {"attention_backend": "ROCM_AITER_FA"}], "fingerprint": null}, "length": 4}','{"runs": [{"load": {"concurrency": 1, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 53, "draft_tokens": 212, "accepted": 69, "accepted_per_position": [36, 18, 9, 6], "generated": 122, "requests": 0, "prefix_hits": 0, "prefix_queries": 99, "preemptions": 0}, "lost": true, "overloaded": false, "client_saturated": false, "refusals": []}, {"load": {"concurrency": 2, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 66, "draft_tokens": 264, "accepted": 81, "accepted_per_position": [41, 23, 11, 6], "generated": 147, "requests": 0, "prefix_hits": 0, "prefix_queries": 114, "preemptions": 0}, "lost": true, "overloaded": false, "client_saturated": false, "refusals": []}], "failure": null, "scores": [{"conversation": 6, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8891770518000628}, {"conversation": 0, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.290264993456242}, {"conversation": 7, "turn": 0, "temperature": 0.0, "tokens": 18, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.9650730017827833}, {"conversation": 1, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.175126552256303}, {"conversation": 8, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.8092105799440155}, {"conversation": 2, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.850920544747836}, {"conversation": 9, "turn": 0, "temperature": 0.0, "tokens": 23, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.178964203819922}, {"conversation": 3, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.155018873527211}, {"conversation": 10, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.7123282300705287}, {"conversation": 4, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.0507542831067016}], "scoring_error": null, "probe_scores": [], "probe_error": null, "max_model_len": 8192, "tight_requests": [], "kv_cache_tokens": 360000, "attention_backends": ["TRITON_ATTN"], "seconds": {"launch": 0.3336825839996891, "warm-up": 0.8141624489999231, "measure": 9.18589159200019, "check": 0.3096501090003585, "stop": 0.10326073199939856}, "gpu_memory_held": false, "began_at": 1798890225.7705114}',0,'2027-01-02 11:43:56');
INSERT INTO "spectune_launches" VALUES(4,1,3,'search','{"drafter": {"method": "ngram", "draft": null, "lengths": [3], "revision": null, "options": {"prompt_lookup_min": 2, "prompt_lookup_max": 4}, "server_args": {}, "env": {}, "source": "space.yaml", "variants": [], "fallbacks": [], "fingerprint": null}, "length": 3}','{"runs": [], "failure": {"cause": "out_of_memory", "detail": "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 4.00 GiB. GPU 0 has a total capacity of 191.98 GiB of which 1.21 GiB is free. Of the allocated memory 186.44 GiB is allocated by PyTorch, and 412.50 MiB is reserved by PyTorch but unallocated."}, "scores": [], "scoring_error": null, "probe_scores": [], "probe_error": null, "max_model_len": null, "tight_requests": [], "kv_cache_tokens": null, "attention_backends": [], "seconds": {"launch": 0.3274724040002184, "stop": 0.05161640000005718}, "gpu_memory_held": false, "began_at": 1798890237.2217302}',0,'2027-01-02 11:43:57');
INSERT INTO "spectune_launches" VALUES(5,1,4,'confirm-e48a880b-0','{"drafter": {"method": "draft_model", "draft": "acme/draft", "lengths": [4], "revision": "69d37cc6c351337fa5829f5af0c3ce7f9a1c6795", "options": {}, "server_args": {}, "env": {}, "source": "space.yaml", "variants": [], "fallbacks": [{"attention_backend": "TRITON_ATTN"}, {"attention_backend": "ROCM_AITER_FA"}], "fingerprint": null}, "length": 4}','{"runs": [{"load": {"concurrency": 1, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 58, "draft_tokens": 232, "accepted": 212, "accepted_per_position": [56, 54, 52, 50], "generated": 260, "requests": 0, "prefix_hits": 0, "prefix_queries": 252, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}, {"load": {"concurrency": 2, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 74, "draft_tokens": 296, "accepted": 235, "accepted_per_position": [68, 61, 57, 49], "generated": 305, "requests": 0, "prefix_hits": 0, "prefix_queries": 219, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}], "failure": null, "scores": [{"conversation": 19, "turn": 0, "temperature": 0.0, "tokens": 16, "mean_gap": 0.0013010529801249504, "wild_tokens": 0, "prompt_logprob": -2.4748802692877425}, {"conversation": 13, "turn": 0, "temperature": 0.0, "tokens": 20, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.215816759382209}, {"conversation": 20, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.528991586626757}, {"conversation": 14, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.4434443120067055}, {"conversation": 21, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.9464580859619605}, {"conversation": 15, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6174836535297574}, {"conversation": 22, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.5696044096663095}, {"conversation": 16, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.556740693594571}, {"conversation": 23, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.233962639703715}, {"conversation": 17, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.392742578806419}, {"conversation": 24, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6237127272882135}, {"conversation": 18, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.6583339863426159}, {"conversation": 25, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.9846972728580177}, {"conversation": 13, "turn": 0, "temperature": 0.0, "tokens": 20, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.215816759382209}, {"conversation": 19, "turn": 0, "temperature": 0.0, "tokens": 16, "mean_gap": 0.0013010529801249504, "wild_tokens": 0, "prompt_logprob": -2.4748802692877425}, {"conversation": 14, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.4434443120067055}, {"conversation": 20, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.528991586626757}, {"conversation": 15, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6174836535297574}, {"conversation": 21, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.9464580859619605}, {"conversation": 16, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.556740693594571}, {"conversation": 22, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.5696044096663095}, {"conversation": 17, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.392742578806419}, {"conversation": 23, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.233962639703715}, {"conversation": 18, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.6583339863426159}], "scoring_error": null, "probe_scores": [{"conversation": 27, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.26039562349276796, "wild_tokens": 0, "prompt_logprob": -3.4868904417113966}, {"conversation": 28, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.34594144253412695, "wild_tokens": 0, "prompt_logprob": -2.611148275378737}, {"conversation": 26, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.08892284497019876, "wild_tokens": 0, "prompt_logprob": -2.0800009083219377}, {"conversation": 29, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.20477998116700177, "wild_tokens": 0, "prompt_logprob": -2.123484393833945}], "probe_error": null, "max_model_len": 8192, "tight_requests": [], "kv_cache_tokens": 360000, "attention_backends": ["TRITON_ATTN"], "seconds": {"launch": 0.3292996550007956, "warm-up": 0.13613159799751884, "measure": 2.6954595070019423, "check": 0.8720036350005103, "stop": 0.12850906399944506}, "gpu_memory_held": false, "began_at": 1798890238.259536}',0,'2027-01-02 11:44:02');
INSERT INTO "spectune_launches" VALUES(6,1,5,'confirm-e48a880b-0','{"drafter": null, "length": 0}','{"runs": [{"load": {"concurrency": 1, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 0, "draft_tokens": 0, "accepted": 0, "accepted_per_position": [], "generated": 260, "requests": 0, "prefix_hits": 0, "prefix_queries": 252, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}, {"load": {"concurrency": 2, "request_rate": null, "weight": 1.0}, "samples": [], "counters": {"drafts": 0, "draft_tokens": 0, "accepted": 0, "accepted_per_position": [], "generated": 309, "requests": 0, "prefix_hits": 0, "prefix_queries": 219, "preemptions": 0}, "lost": false, "overloaded": false, "client_saturated": false, "refusals": []}], "failure": null, "scores": [{"conversation": 19, "turn": 0, "temperature": 0.0, "tokens": 16, "mean_gap": 0.0013010529801249504, "wild_tokens": 0, "prompt_logprob": -2.4712264702799436}, {"conversation": 13, "turn": 0, "temperature": 0.0, "tokens": 20, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.217665940988837}, {"conversation": 20, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.5246615211719243}, {"conversation": 14, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.4427681195488116}, {"conversation": 21, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.947329849083247}, {"conversation": 15, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6115853077509357}, {"conversation": 22, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.5693920836841346}, {"conversation": 16, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.554454906340306}, {"conversation": 23, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.230075244879774}, {"conversation": 17, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.3904243315145095}, {"conversation": 24, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6167360527176067}, {"conversation": 18, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.656874727474693}, {"conversation": 25, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.9846225544123013}, {"conversation": 13, "turn": 0, "temperature": 0.0, "tokens": 20, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.217665940988837}, {"conversation": 19, "turn": 0, "temperature": 0.0, "tokens": 16, "mean_gap": 0.0013010529801249504, "wild_tokens": 0, "prompt_logprob": -2.4712264702799436}, {"conversation": 14, "turn": 0, "temperature": 0.0, "tokens": 19, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.4427681195488116}, {"conversation": 20, "turn": 0, "temperature": 0.0, "tokens": 25, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.5246615211719243}, {"conversation": 15, "turn": 0, "temperature": 0.0, "tokens": 17, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.6115853077509357}, {"conversation": 21, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.947329849083247}, {"conversation": 16, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.554454906340306}, {"conversation": 22, "turn": 0, "temperature": 0.0, "tokens": 27, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.5693920836841346}, {"conversation": 17, "turn": 0, "temperature": 0.0, "tokens": 24, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -3.3904243315145095}, {"conversation": 23, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -2.230075244879774}, {"conversation": 18, "turn": 0, "temperature": 0.0, "tokens": 26, "mean_gap": 0.0, "wild_tokens": 0, "prompt_logprob": -1.656874727474693}], "scoring_error": null, "probe_scores": [{"conversation": 27, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.3255329152670909, "wild_tokens": 0, "prompt_logprob": -3.487345242183108}, {"conversation": 28, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.34681084687861047, "wild_tokens": 0, "prompt_logprob": -2.610095418246825}, {"conversation": 26, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.5474730981395711, "wild_tokens": 0, "prompt_logprob": -2.0775964634069393}, {"conversation": 29, "turn": 0, "temperature": 0.8, "tokens": 24, "mean_gap": 0.32448139373771673, "wild_tokens": 0, "prompt_logprob": -2.1262085897584404}], "probe_error": null, "max_model_len": 8192, "tight_requests": [], "kv_cache_tokens": 400000, "attention_backends": ["TRITON_ATTN"], "seconds": {"launch": 0.337751101998947, "warm-up": 0.3330786420010554, "measure": 8.56496110199987, "check": 1.190988065000056, "stop": 0.10509267300039937}, "gpu_memory_held": false, "began_at": 1798890243.1040595}',0,'2027-01-02 11:44:13');
CREATE TABLE spectune_samples (
	launch_id INTEGER NOT NULL, 
	load_level INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	conversation INTEGER NOT NULL, 
	turn INTEGER NOT NULL, 
	due_s DOUBLE NOT NULL, 
	ttft_ms DOUBLE NOT NULL, 
	e2e_ms DOUBLE NOT NULL, 
	longest_gap_ms DOUBLE NOT NULL, 
	prompt_tokens INTEGER NOT NULL, 
	output_tokens INTEGER NOT NULL, 
	cut_short BOOLEAN NOT NULL, 
	looping BOOLEAN, 
	well_formed BOOLEAN, 
	PRIMARY KEY (launch_id, load_level, position), 
	FOREIGN KEY(launch_id) REFERENCES spectune_launches (id)
);
INSERT INTO "spectune_samples" VALUES(1,0,0,0,0,5.23549500030640047043e-03,2.220819800095341634e+01,3.44173909999881288968e+02,2.42747880001843441277e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,1,1,0,3.49789717000021482817e-01,2.61076510014390805736e+01,5.2640121000149520114e+02,2.43749660003231838345e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,2,2,0,8.76556983001137268729e-01,2.18846419993496965616e+01,5.44733018999977502971e+02,2.43529649997071828693e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,3,3,0,1.42167687599976488854e+00,2.16925230015476699918e+01,5.30133670001305290497e+02,2.58152630012773443013e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,4,4,0,1.95214110500091919675e+00,2.1812446999319945462e+01,5.25160396000501350499e+02,2.41973529991810210049e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,5,5,0,2.47769443700053670909e+00,2.21258340006897924467e+01,5.44485214999440358951e+02,2.389805299935687799e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,6,0,0,3.02258630400137917604e+00,2.18556780000653816387e+01,3.43452418999731889925e+02,21.7826710013469,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,7,1,0,3.36633073000120930373e+00,2.18119059991295216605e+01,5.24987642998894443735e+02,2.57247230001667048782e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,8,2,0,3.8917352130010840483e+00,2.16917409998131915926e+01,5.44698906000121496617e+02,2.57376680001470958814e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,9,3,0,4.43677780200050619896e+00,2.16542910002317512407e+01,525.066861000596,2.33432139993965392932e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,10,4,0,4.96218146400133264251e+00,2.16229419984301785007e+01,5.24891492999813635833e+02,2.09812609991786302998e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,0,11,5,0,5.48757808300069882534e+00,2.53982220001489622518e+01,5.48682995999115519225e+02,2.52038979997450951486e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,0,6,0,0.00213779299883754,3.79822380000405246391e+01,5.02266634000989142805e+02,2.36640949988213833421e+01,27,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,1,7,0,2.62271955998585326597e-01,4.00682039999082917347e+01,3.83313866001117276027e+02,2.57973999996465863659e+01,15,18,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,2,8,0,5.04703135999079677276e-01,39.8578610002005,4.05681574000482214614e+02,2.57931109990749973803e+01,15,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,3,9,0,6.45862088998910621739e-01,4.45102329995279433205e+01,4.84487169000203721225e+02,2.47267740014649461954e+01,15,23,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,4,10,0,9.10656057998494361527e-01,3.96854970003914786502e+01,5.43720372999814571812e+02,2.47267949998786207288e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,5,11,0,1.13065398899925639852e+00,4.00104159998591057956e+01,5.6506163800077047199e+02,2.21411130005435552448e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,6,12,0,1.45473869899979035835e+00,3.89309450001746881753e+01,5.63921873999788658693e+02,2.19550950005213962867e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,7,6,0,1.69607542099947750102e+00,3.99105180003971327096e+01,5.04598280000209342688e+02,2.19555749990831827744e+01,27,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,8,7,0,2.01901268199981132056e+00,3.97903339999174932017e+01,3.83374118999199708923e+02,2.40437360007490497082e+01,15,18,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,9,8,0,2.20106696699986059684e+00,4.53180559998145326972e+01,403.547546999107,2.31239530003222171217e+01,15,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,10,9,0,2.40265622599872585851e+00,3.98875850005424581468e+01,4.8406586000055540353e+02,2.4529103999157086946e+01,15,23,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(1,1,11,10,0,2.60490997799934120848e+00,39.839736000431,545.440313000654,2.50763089989050058647e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,0,0,0,2.67939699915586970746e-03,2.17953459996351739391e+01,1.10676309999689692631e+02,2.2582618999877013266e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,1,1,0,1.1371250499905727338e-01,2.21828000012465054169e+01,1.99436486000195145606e+02,2.26762349993805401027e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,2,2,0,3.13590427998860832303e-01,2.25375150002946611493e+01,1.77579486000468023121e+02,2.26832379994448274374e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,3,3,0,4.9152338599924405571e-01,2.23642399996606400236e+01,1.77254697000535088591e+02,2.25030199999309843406e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,4,4,0,6.69064208999770926311e-01,2.196940099929634016e+01,1.76950707998912548646e+02,2.2531414000695804134e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,5,5,0,8.46631681999497232027e-01,2.18545959996845340356e+01,1.54636040999321267008e+02,2.25387079990468919277e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,6,0,0,1.00180356599958031438e+00,2.18956329990760423243e+01,1.10521650000009685754e+02,2.24438900004315655678e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,7,1,0,1.11277213299945287872e+00,2.17554699993343092501e+01,1.98805084000923670828e+02,2.2480007000922341831e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,8,2,0,1.31207859599999210331e+00,2.18233169998711673542e+01,1.76599079999505192972e+02,2.24637360006454400718e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,9,3,0,1.48913742599870602134e+00,2.20143460010149283334e+01,1.7703555800108006224e+02,2.24880820005637360736e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,10,4,0,1.66670970899940584786e+00,2.18753049994120374321e+01,1.77076052999836974777e+02,2.25779010015685344114e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,0,11,5,0,1.84426097199866489972e+00,2.17757690006692428141e+01,1.5522527400025865063e+02,2.25861559993063565343e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,0,6,0,3.03258799976902082562e-03,4.01930079988233046606e+01,1.73638235999533208087e+02,2.27649909993488108739e+01,27,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,1,7,0,1.10903273000076296739e-01,4.31103819992131320759e+01,1.54799156998706166632e+02,2.42217390004952903836e+01,15,18,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,2,8,0,1.76915431999077554792e-01,4.34575809995294548571e+01,1.7777603400099906139e+02,2.34277830004430143162e+01,15,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,3,9,0,2.65990869998859125189e-01,4.26652670012117596343e+01,2.00101862001247354783e+02,2.35995440016267821192e+01,15,23,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,4,10,0,3.54943897998964530415e-01,4.33883120003883959725e+01,1.99969285000406671315e+02,2.41459569988364819437e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,5,11,0,4.66367457000160356983e-01,4.24864319993503158912e+01,1.99787352999919676221e+02,2.43059269996592774987e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,6,12,0,0.555367713999658,4.23983069995301775634e+01,2.22027992000221274793e+02,2.43041030007589142769e+01,15,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,7,6,0,6.66601496999646769836e-01,4.24379819996829610317e+01,1.76984661999085801653e+02,2.34422399989853147417e+01,27,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,8,7,0,7.77871557998878415673e-01,4.31785979999403934925e+01,1.54104414999892469495e+02,2.32081610010936856269e+01,15,18,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,9,8,0,8.44017976998657104559e-01,4.30557090003276243805e+01,1.76469027001076028682e+02,2.32231800000590737909e+01,15,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,10,9,0,9.32389566998608643189e-01,4.31578900006570620462e+01,2.00202681000519078224e+02,2.36091110000415937975e+01,15,23,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(2,1,11,10,0,1.02091632799965736921e+00,4.32335909990797517821e+01,2.00296236000212957151e+02,2.43011879992991453036e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,0,0,0,0,3.25122899994312319904e-03,2.17434480000520125031e+01,7.26062216999707743525e+02,1.01653933001216500997e+02,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,0,1,1,0,7.29690891999780433252e-01,2.18239789992367150261e+01,1027.4890769997,1.01377865999893401749e+02,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,0,2,2,0,1.75756220499897608533e+00,2.17759990009653847664e+01,1.22824930200113158207e+03,1.01349452999784261919e+02,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,0,3,3,0,2.98611577699921326711e+00,2.18538440003612777218e+01,1.22873570299998391419e+03,100.659359999554,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,0,4,4,0,4.21521789599864860065e+00,2.18628920010814908891e+01,1.22816086600141716189e+03,1.0067121300016879104e+02,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,1,0,6,0,2.60824399992998223751e-03,1.57999168999594985507e+02,1.12787976499930664431e+03,1.01636409999628085643e+02,27,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,1,1,7,0,7.67333734998828731477e-01,1.6100636000010126736e+02,9.27879091001159395091e+02,1.02084017999004572629e+02,15,18,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,1,2,8,0,1.13072771800034388434e+00,1.60262405999674228951e+02,1.43295337299969105515e+03,1.01703917000122601166e+02,15,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,1,3,9,0,1.69550386099945171736e+00,1.61346316999697592109e+02,1.02898219199960294645e+03,1.02261841000654385425e+02,15,23,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(3,1,4,10,0,2.56399058999886619858e+00,1.61075820000405656173e+02,1.12975502600056643132e+03,1.01517818999127484858e+02,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,0,13,0,3.10209900089830625802e-03,2.15769259993976447731e+01,1.10544101000414229929e+02,2.26531820007949136197e+01,27,20,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,1,14,0,1.14016674000595230609e-01,2.17899449999094940721e+01,1.1033982899971306324e+02,2.24115689998143352568e+01,27,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,2,15,0,2.24617802001375821419e-01,2.18783509990316815674e+01,1.10748694998619612306e+02,2.25649669991980772465e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,3,16,0,0.335653023001214,2.19501649989979341626e+01,1.54710429998885956592e+02,2.24944250003318302333e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,4,17,0,4.90623670000786660239e-01,2.18165349997434532269e+01,1.54732881999734672717e+02,2.25846240009559551253e+01,15,24,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,5,18,0,6.45657615999880363233e-01,2.21937210008036345243e+01,1.33427374001257703639e+02,2.24759089996950933709e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,6,13,0,7.79361358001551707275e-01,2.17863479992956854403e+01,1.105006399993726518e+02,2.25462720009090844541e+01,27,20,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,7,14,0,8.90131512000152724795e-01,2.18052039999747648835e+01,1.10783059000823413953e+02,2.25584540003183064982e+01,27,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,8,15,0,1.00116787600018142256e+00,2.16466460005904082208e+01,1.10692930000368505716e+02,2.2613757999351946637e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,9,16,0,1.11216659900128433946e+00,2.21075589997781207785e+01,155.114044999209,2.26651739994849776849e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,10,17,0,1.26762037000116833951e+00,2.20185540001693880185e+01,1.54692866999539546668e+02,2.26290859991422621533e+01,15,24,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,0,11,18,0,1.42266494600153237115e+00,22.1753069999977,1.33315093999044620431e+02,2.24931320008181501179e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,0,19,0,2.21572900045430287718e-03,4.03998750007303897291e+01,1.08948172999589587561e+02,2.34067029996367637068e+01,15,16,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,1,20,0,1.11372503000893630087e-01,22.3179339991475,1.34902235000481596216e+02,2.35582460009027272462e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,2,21,0,1.11721295999814174138e-01,4.36600700013514142483e+01,1.77546063001500442624e+02,2.40637329989112913608e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,3,22,0,2.46518054000262054614e-01,4.32604920006269821897e+01,2.22309639999366481788e+02,2.33855629994650371372e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,4,23,0,2.89503882000644807703e-01,4.35881359990162309259e+01,1.79874383000424131751e+02,23.3854030011571,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,5,24,0,4.69100444999639876186e-01,22.6469300014287,1.56715845001599518582e+02,2.27157280005485517904e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,6,25,0,4.69549716000983607955e-01,4.39228129998809890821e+01,1.78308029999243444763e+02,2.32287489998270757496e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,7,19,0,6.26083770999684929847e-01,4.274965600052382797e+01,1.08508730001631192862e+02,2.26388350001798244193e+01,15,16,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,8,20,0,6.48114337000151863321e-01,4.13736190002964576706e+01,1.52865224999914062209e+02,2.30665960007172543555e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,9,21,0,7.34803315999670303426e-01,4.33875000016996636986e+01,1.7798860200127819553e+02,2.32802859991352306678e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,10,22,0,8.0122527099956641905e-01,4.35693710005580214783e+01,2.22740488001363701187e+02,2.34078150006098439916e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(5,1,11,23,0,9.13057054000091738998e-01,42.3848430000362,1.7722484200021426659e+02,2.33993390011164592579e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,0,13,0,2.41221700161986518651e-03,2.18623809996643103659e+01,4.0421439599958830513e+02,2.05680770013714209198e+01,27,20,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,1,14,0,4.07063311000456451438e-01,2.2017851000782684423e+01,3.83732849999432801268e+02,2.0429107000381918624e+01,27,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,2,15,0,7.91156336001222371123e-01,2.1887597999011632055e+01,343.692407999697,2.0523604000118211843e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,3,16,0,1.13520930000049702357e+00,2.17928399997617816552e+01,484.91804600053,2.14270050000777700915e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,4,17,0,1.62059222700008831452e+00,2.20569749999413033947e+01,4.88821565000762348063e+02,2.062930099964432884e+01,15,24,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,5,18,0,2.10975733600025705527e+00,2.23125539996544830501e+01,5.25694346000818768516e+02,2.05876939999143360182e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,6,13,0,2.63587285100038570817e+00,2.21884910006338031962e+01,4.04349679000006290152e+02,2.05881040001258952543e+01,27,20,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,7,14,0,3.04063073399993299972e+00,21.858764001081,3.84678080999947269447e+02,2.05957789985404815524e+01,27,19,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,8,15,0,3.425734102000205894e+00,2.1952349001367110759e+01,3.44326346001253114081e+02,2.06001169990486232563e+01,15,17,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,9,16,0,3.77039267000145628117e+00,2.19209799997770460322e+01,4.84420433998820954002e+02,2.05672859992773737758e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,10,17,0,4.25521805200151,2.1976774998620385304e+01,4.85155079999458394013e+02,2.30246969986183103173e+01,15,24,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,0,11,18,0,4.7407597360015643062e+00,2.20112499991955701261e+01,5.24788980999801424331e+02,2.06989329999487381428e+01,27,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,0,19,0,2.87136699989787302911e-03,3.65682899991952581331e+01,3.39934211000581854023e+02,2.06999840011121705174e+01,15,16,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,1,20,0,2.61774874999900930561e-01,4.01418820001708809286e+01,5.24898936000681715086e+02,2.11250599986669840291e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,2,21,0,3.43134073000328498892e-01,4.02592319987888913601e+01,5.0414629399892874062e+02,2.06149650002771522849e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,3,22,0,7.87192833999142749235e-01,4.04786520011839456856e+01,5.64917828000034205615e+02,2.07405399996787309646e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,4,23,0,8.47685025000828318297e-01,4.03450719986722106114e+01,545.918598998469,2.07360309996147407218e+01,15,26,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,5,24,0,1.35267324599954,4.16531720002240035682e+01,504.282799000066,2.07093010012613376602e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,6,25,0,1.39405540000007022172e+00,3.87794210000720340758e+01,5.24110910999297630041e+02,2.07119860006059752777e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,7,19,0,1.85737121300007856916e+00,4.07922100002906518056e+01,3.43126407999079674482e+02,2.07355399998050415888e+01,15,16,0,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,8,20,0,1.91861330800020368769e+00,3.95368589997815433889e+01,5.24534164000215241685e+02,2.13587080015713581815e+01,15,25,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,9,21,0,2.20085097300034249201e+00,4.05354390004504239186e+01,5.0466355299977294635e+02,2.14905550001276424154e+01,15,24,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,10,22,0,2.4435975849992246367e+00,3.96222590006800601258e+01,5.65272763000393752008e+02,2.13072919996193377301e+01,27,27,1,0,NULL);
INSERT INTO "spectune_samples" VALUES(6,1,11,23,0,2.70595169499938492663e+00,4.03647990005993051454e+01,5.45369500001470441929e+02,2.45926539992069592699e+01,15,26,1,0,NULL);
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'target-1-892e80fbd03c');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MAXIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_system_attributes" VALUES(1,1,'study:metric_names','["throughput"]');
INSERT INTO "study_system_attributes" VALUES(2,1,'dashboard:artifacts:1:a46dc01d-946d-442c-9deb-b8bf0b16b74c','"{\"artifact_id\": \"a46dc01d-946d-442c-9deb-b8bf0b16b74c\", \"filename\": \"server.log\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(3,1,'dashboard:artifacts:1:a51e6fe4-5112-4c94-b2ba-e4e63e8b8657','"{\"artifact_id\": \"a51e6fe4-5112-4c94-b2ba-e4e63e8b8657\", \"filename\": \"vllm.yaml\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(4,1,'dashboard:artifacts:2:396bd86d-7c52-4a8b-bcb1-c22cf5fe2f7e','"{\"artifact_id\": \"396bd86d-7c52-4a8b-bcb1-c22cf5fe2f7e\", \"filename\": \"server.log\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(5,1,'dashboard:artifacts:2:564bddc9-38bf-410d-b791-0bb1f7e22f11','"{\"artifact_id\": \"564bddc9-38bf-410d-b791-0bb1f7e22f11\", \"filename\": \"vllm.yaml\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(6,1,'dashboard:artifacts:3:7b59a463-fac7-4a5d-a284-ea6a1d8c2d0d','"{\"artifact_id\": \"7b59a463-fac7-4a5d-a284-ea6a1d8c2d0d\", \"filename\": \"server.log\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(7,1,'dashboard:artifacts:3:41d6f97f-9ed1-4e53-9713-cdd959121e33','"{\"artifact_id\": \"41d6f97f-9ed1-4e53-9713-cdd959121e33\", \"filename\": \"vllm.yaml\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
INSERT INTO "study_system_attributes" VALUES(8,1,'dashboard:artifacts:4:499dff60-2927-4c2a-b867-6b9a26aa7c88','"{\"artifact_id\": \"499dff60-2927-4c2a-b867-6b9a26aa7c88\", \"filename\": \"server.log\", \"mimetype\": \"text/plain\", \"encoding\": null}"');
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_intermediate_values" VALUES(1,3,0,2.95608992368953025229e+01,'FINITE');
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'method',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["none", "draft_model", "ngram"]}}');
INSERT INTO "trial_params" VALUES(2,1,'num_speculative_tokens',0.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 4}}');
INSERT INTO "trial_params" VALUES(3,2,'method',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["none", "draft_model", "ngram"]}}');
INSERT INTO "trial_params" VALUES(4,2,'draft_draft_model',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["acme/draft", "acme/big-draft"]}}');
INSERT INTO "trial_params" VALUES(5,2,'num_speculative_tokens',4.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 4}}');
INSERT INTO "trial_params" VALUES(6,3,'method',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["none", "draft_model", "ngram"]}}');
INSERT INTO "trial_params" VALUES(7,3,'draft_draft_model',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["acme/draft", "acme/big-draft"]}}');
INSERT INTO "trial_params" VALUES(8,3,'num_speculative_tokens',4.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 4}}');
INSERT INTO "trial_params" VALUES(9,4,'method',2.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["none", "draft_model", "ngram"]}}');
INSERT INTO "trial_params" VALUES(10,4,'draft_ngram',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["prompt_lookup_min=2 prompt_lookup_max=4"]}}');
INSERT INTO "trial_params" VALUES(11,4,'num_speculative_tokens',3.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 4}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_system_attributes" VALUES(1,1,'fixed_params','{"method": "none", "num_speculative_tokens": 0}');
INSERT INTO "trial_system_attributes" VALUES(2,2,'fixed_params','{"method": "draft_model", "draft_draft_model": "acme/draft", "num_speculative_tokens": 4}');
INSERT INTO "trial_system_attributes" VALUES(3,3,'fixed_params','{"method": "draft_model", "draft_draft_model": "acme/big-draft", "num_speculative_tokens": 4}');
INSERT INTO "trial_system_attributes" VALUES(4,4,'fixed_params','{"method": "ngram", "draft_ngram": "prompt_lookup_min=2 prompt_lookup_max=4", "num_speculative_tokens": 3}');
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'candidate','"baseline"');
INSERT INTO "trial_user_attributes" VALUES(2,1,'candidate_id','"8ba8496a2525"');
INSERT INTO "trial_user_attributes" VALUES(3,1,'options','{}');
INSERT INTO "trial_user_attributes" VALUES(4,1,'acceptance','[]');
INSERT INTO "trial_user_attributes" VALUES(5,1,'launch','0');
INSERT INTO "trial_user_attributes" VALUES(6,1,'ttft_p50_ms','39.87');
INSERT INTO "trial_user_attributes" VALUES(7,1,'tpot_p50_ms','20.19');
INSERT INTO "trial_user_attributes" VALUES(8,1,'e2e_p50_ms','493.38');
INSERT INTO "trial_user_attributes" VALUES(9,1,'status','"complete"');
INSERT INTO "trial_user_attributes" VALUES(10,1,'cause','null');
INSERT INTO "trial_user_attributes" VALUES(11,2,'candidate','"draft_model acme/draft K=4"');
INSERT INTO "trial_user_attributes" VALUES(12,2,'candidate_id','"e48a880bd7e1"');
INSERT INTO "trial_user_attributes" VALUES(13,2,'options','{}');
INSERT INTO "trial_user_attributes" VALUES(14,2,'acceptance','[0.87, 0.735, 0.66, 0.586]');
INSERT INTO "trial_user_attributes" VALUES(15,2,'launch','1');
INSERT INTO "trial_user_attributes" VALUES(16,2,'mean_accepted_length','3.852');
INSERT INTO "trial_user_attributes" VALUES(17,2,'acceptance_rate','0.713');
INSERT INTO "trial_user_attributes" VALUES(18,2,'ttft_p50_ms','43.08');
INSERT INTO "trial_user_attributes" VALUES(19,2,'tpot_p50_ms','6.55');
INSERT INTO "trial_user_attributes" VALUES(20,2,'e2e_p50_ms','188.78');
INSERT INTO "trial_user_attributes" VALUES(21,2,'status','"complete"');
INSERT INTO "trial_user_attributes" VALUES(22,2,'cause','null');
INSERT INTO "trial_user_attributes" VALUES(23,3,'candidate','"draft_model acme/big-draft K=4"');
INSERT INTO "trial_user_attributes" VALUES(24,3,'candidate_id','"9718eb0b7175"');
INSERT INTO "trial_user_attributes" VALUES(25,3,'options','{}');
INSERT INTO "trial_user_attributes" VALUES(26,3,'acceptance','[0.647, 0.345, 0.168, 0.101]');
INSERT INTO "trial_user_attributes" VALUES(27,3,'launch','2');
INSERT INTO "trial_user_attributes" VALUES(28,3,'reason','"Cut short: it could not beat the leader."');
INSERT INTO "trial_user_attributes" VALUES(29,3,'mean_accepted_length','2.261');
INSERT INTO "trial_user_attributes" VALUES(30,3,'acceptance_rate','0.315');
INSERT INTO "trial_user_attributes" VALUES(31,3,'ttft_p50_ms','161.01');
INSERT INTO "trial_user_attributes" VALUES(32,3,'tpot_p50_ms','42.17');
INSERT INTO "trial_user_attributes" VALUES(33,3,'e2e_p50_ms','1127.88');
INSERT INTO "trial_user_attributes" VALUES(34,3,'status','"pruned"');
INSERT INTO "trial_user_attributes" VALUES(35,3,'cause','null');
INSERT INTO "trial_user_attributes" VALUES(36,4,'candidate','"ngram prompt_lookup_min=2 prompt_lookup_max=4 K=3"');
INSERT INTO "trial_user_attributes" VALUES(37,4,'candidate_id','"a35c60f467ca"');
INSERT INTO "trial_user_attributes" VALUES(38,4,'options','{"prompt_lookup_min": 2, "prompt_lookup_max": 4}');
INSERT INTO "trial_user_attributes" VALUES(39,4,'acceptance','[]');
INSERT INTO "trial_user_attributes" VALUES(40,4,'launch','3');
INSERT INTO "trial_user_attributes" VALUES(41,4,'reason','"Out of memory: torch.OutOfMemoryError: HIP out of memory. Tried to allocate 4.00 GiB. GPU 0 has a total capacity of 191.98 GiB of which 1.21 GiB is free. Of the allocated memory 186.44 GiB is allocated by PyTorch, and 412.50 MiB is reserved by PyTorch but unallocated. Lower --max-model-len or --gpu-memory-utilization, after `--`."');
INSERT INTO "trial_user_attributes" VALUES(42,4,'status','"failed"');
INSERT INTO "trial_user_attributes" VALUES(43,4,'cause','"out_of_memory"');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,6.85305588056444889852e+01,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,1.91480607478866289737e+02,'FINITE');
INSERT INTO "trial_values" VALUES(3,3,0,2.95608992368953025229e+01,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2027-01-02 11:43:28.083973','2027-01-02 11:43:40.006545');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2027-01-02 11:43:40.036663','2027-01-02 11:43:45.078699');
INSERT INTO "trials" VALUES(3,2,1,'PRUNED','2027-01-02 11:43:45.117720','2027-01-02 11:43:56.560451');
INSERT INTO "trials" VALUES(4,3,1,'FAIL','2027-01-02 11:43:56.594896','2027-01-02 11:43:57.626958');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
