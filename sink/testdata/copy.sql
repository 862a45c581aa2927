COPY "public"."t" ("id", "s", "n") FROM STDIN (FORMAT binary);

