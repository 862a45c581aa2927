-- The types and values that the zoo lacks, again with one row for each value.
CREATE TABLE rare (id serial PRIMARY KEY, i2 smallint, i8 bigint, n numeric, ns numeric(20,6), m money, f4 real, txt text, iv interval, t time, t3 time(3), ttz timetz,
 ts timestamp, ts3 timestamp(3), tstz timestamptz, d date, b bytea, b16 bit(16), vb varbit(20), vbn varbit, jb jsonb, h hstore,
 g geometry, gg geography, box box, lseg lseg, path path, poly polygon, circle circle, line line,
 a_bool boolean[], a_f8 float8[], a_d date[], a_t time[], a_ts timestamp[], a_tstz timestamptz[], a_j json[], a_h hstore[], a_g geometry[], a_ip inet[], a_r int4range[]);
DO $$ DECLARE c text; v text; BEGIN FOR c,v IN VALUES
 ('i2','-32768'),('i8','9223372036854775807'),('n','1234'),('n','-0.000000001'),('n','Infinity'),('n','-Infinity'),('ns','0'),('ns','NaN'),('ns','2.5'),('m','-92233720368547.58'),
 ('f4','Infinity'),('txt','POSITIVE_INFINITY'),('txt','{"wkb":"AQ==","srid":1}'),
 ('iv','00:00:01.5'),('iv','-00:00:00.25'),('iv','-1 year +2 days -03:04:05.5'),('iv','100:00:00'),('t','00:00:00'),('t','00:00:01'),('t3','24:00:00'),('ttz','23:59:59.999999+00'),('ttz','01:00:00-09:30'),
 ('ts','1970-01-01 00:00:20.240304'),('ts','1969-12-31 23:59:59.999999'),('ts','0044-03-15 12:00 BC'),('ts','9999-12-31 23:59:59'),('ts','12000-01-01'),('ts3','-infinity'),('ts3','1500-01-01'),
 ('tstz','0001-06-01 00:00+00 BC'),('tstz','1500-01-01 00:00+00'),('d','1500-01-01'),('d','1970-01-01'),('d','12000-01-01'),
 ('b',''),('b','\x3130'),('b','\xfbff'),('b16','0011000000110001'),('b16','0000000000000000'),('b16','0000000000000001'),('vb','0011000000110001'),('vb','101'),('vb','0'),('vbn','1'),('vbn','10100000001'),
 ('jb','"s"'),('jb','[1,{"wkb":"AQ=="}]'),('h',''),('h','"a=>b"=>"c=>d, \"e\"", "\\"=>NULL, é=>""'),('h','wkb=>AQ==, srid=>1'),
 ('g','POINT(1 2)'),('g','SRID=4326;POINT Z (1 2 3)'),('g','GEOMETRYCOLLECTION EMPTY'),('gg','POINT(2.35 48.85)'),
 ('box','(1,2),(3.5,4)'),('lseg','[(1,2),(3,4)]'),('path','[(0,0),(1,1),(2,0)]'),('path','((0,0),(1,1),(2,0))'),('poly','((0,0),(1,1),(2,0))'),('circle','<(1,2),3>'),('line','{1,-1,0.5}'),
 ('a_bool','{t,f,NULL}'),('a_f8','{1.5,NaN}'),('a_d','{infinity,-infinity,2024-01-01}'),('a_t','{01:02:03.456}'),('a_ts','{infinity,-infinity}'),('a_tstz','{infinity,-infinity}'),
 ('a_j','{"\"s\"","[1, 2]",NULL}'),('a_h','{"a=>1"}'),('a_g','{"SRID=4326;POINT(1 2)"}'),('a_ip','{10.0.0.1}'),('a_r','{"[1,5)"}')
 LOOP EXECUTE format('INSERT INTO rare(%I) VALUES (%L)',c,v); END LOOP; END $$;
