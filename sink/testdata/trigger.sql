DECLARE vkconf_cases SCROLL CURSOR FOR SELECT * FROM (SELECT vkconf_row, vkconf_marks, v0, v1, v2, vkconf_deletes, vkconf_moves, vkconf_try, vkconf_record_end, vkconf_message_end FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0, unnest($4::text[]) AS v1, unnest($5::integer[]) AS v2, unnest($6::boolean[]) AS vkconf_deletes, unnest($7::boolean[]) AS vkconf_moves, unnest($8::boolean[]) AS vkconf_try, unnest($9::integer[]) AS vkconf_record_end, unnest($10::integer[]) AS vkconf_message_end) AS arrays) AS vkconf_change;

DO E'
#variable_conflict use_column
DECLARE
	vkconf_cases refcursor := ''vkconf_cases'';
	vkconf_result refcursor := ''vkconf_result'';
	vkconf_findings json[] := ''{}'';
	vkconf_detail text; vkconf_schema text; vkconf_table text; vkconf_constraint text; vkconf_column text;
BEGIN
	DECLARE
		vkconf_change record; vkconf_stored record; vkconf_former record; vkconf_moved_to integer; vkconf_outcome text;
		vkconf_next integer := 1; vkconf_last integer; vkconf_split integer := 0; vkconf_retried integer := 0;
		vkconf_together boolean; vkconf_trying boolean; vkconf_exists boolean; vkconf_held boolean := false;
	BEGIN WHILE vkconf_next <= 2 LOOP
		FETCH ABSOLUTE vkconf_next FROM vkconf_cases INTO vkconf_change;
		vkconf_together := vkconf_next > vkconf_split AND vkconf_change.vkconf_message_end > vkconf_change.vkconf_record_end;
		vkconf_last := CASE WHEN vkconf_together THEN vkconf_change.vkconf_message_end ELSE vkconf_change.vkconf_record_end END;
		vkconf_trying := vkconf_change.vkconf_try;
		IF vkconf_trying THEN BEGIN
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL DEFERRED; END IF;
		FOR vkconf_place IN vkconf_next..vkconf_last LOOP
			IF vkconf_change.vkconf_row <> vkconf_place THEN FETCH ABSOLUTE vkconf_place FROM vkconf_cases INTO vkconf_change; END IF;
			SELECT false AS older INTO vkconf_stored FROM "public"."t" AS stored WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;
			vkconf_exists := FOUND;
			vkconf_outcome := NULL;
			IF vkconf_stored.older THEN
				vkconf_outcome := ''outdated'';
			ELSIF vkconf_change.vkconf_deletes THEN
				IF vkconf_exists THEN
					DELETE FROM "public"."t" AS stored WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;
					IF NOT FOUND THEN vkconf_outcome := ''suppressed''; END IF;
				END IF;
			ELSIF vkconf_exists AND NOT vkconf_held THEN
				UPDATE "public"."t" AS stored SET "s" = CASE WHEN get_byte(vkconf_change.vkconf_marks, 1) & 1 <> 0 THEN stored."s" ELSE vkconf_change.v1 END, "n" = CASE WHEN get_byte(vkconf_change.vkconf_marks, 2) & 1 <> 0 THEN stored."n" ELSE vkconf_change.v2 END WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0 AND NOT false;
				IF NOT FOUND THEN vkconf_outcome := ''suppressed''; END IF;
			ELSE
				INSERT INTO "public"."t" ("id", "s", "n") OVERRIDING SYSTEM VALUE VALUES (vkconf_change.v0, vkconf_change.v1, vkconf_change.v2);
				IF NOT FOUND THEN vkconf_outcome := ''diverted''; END IF;
			END IF;
			IF vkconf_outcome IS NOT NULL AND NOT vkconf_trying THEN vkconf_findings[cardinality(vkconf_findings) + 1] := json_build_object(''Rows'', ARRAY[vkconf_place], ''Code'', vkconf_outcome); END IF;
		END LOOP;
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL IMMEDIATE; END IF;
		RAISE SQLSTATE ''VK000'';
		EXCEPTION WHEN SQLSTATE ''VK000'' THEN NULL;
		WHEN OTHERS OR assert_failure THEN
			IF vkconf_together THEN
				vkconf_split := vkconf_last;
			ELSIF SQLSTATE ~ E''^(0A|0B|0L|0P|25|26|28|2B|2D|2F|34|39P|3D|3F|42|55|F0|HV)'' THEN
				RAISE;
			ELSIF SQLSTATE = ''23505'' AND NOT vkconf_exists AND vkconf_retried < vkconf_next THEN
				vkconf_retried := vkconf_next;
			ELSE
				GET STACKED DIAGNOSTICS vkconf_detail = pg_exception_detail, vkconf_schema = schema_name,
				vkconf_table = table_name, vkconf_constraint = constraint_name, vkconf_column = column_name;
			vkconf_findings[cardinality(vkconf_findings) + 1] := json_build_object(''Rows'', ARRAY[vkconf_last], ''Code'', SQLSTATE, ''Message'', SQLERRM, ''Detail'', vkconf_detail,
				''SchemaName'', vkconf_schema, ''TableName'', vkconf_table, ''ConstraintName'', vkconf_constraint, ''ColumnName'', vkconf_column);
				vkconf_next := vkconf_last + 1;
			END IF;
			CONTINUE;
		END; END IF;
		vkconf_trying := false;
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL DEFERRED; END IF;
		FOR vkconf_place IN vkconf_next..vkconf_last LOOP
			IF vkconf_change.vkconf_row <> vkconf_place THEN FETCH ABSOLUTE vkconf_place FROM vkconf_cases INTO vkconf_change; END IF;
			SELECT false AS older INTO vkconf_stored FROM "public"."t" AS stored WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;
			vkconf_exists := FOUND;
			vkconf_outcome := NULL;
			IF vkconf_stored.older THEN
				vkconf_outcome := ''outdated'';
			ELSIF vkconf_change.vkconf_deletes THEN
				IF vkconf_exists THEN
					DELETE FROM "public"."t" AS stored WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;
					IF NOT FOUND THEN vkconf_outcome := ''suppressed''; END IF;
				END IF;
			ELSIF vkconf_exists AND NOT vkconf_held THEN
				UPDATE "public"."t" AS stored SET "s" = CASE WHEN get_byte(vkconf_change.vkconf_marks, 1) & 1 <> 0 THEN stored."s" ELSE vkconf_change.v1 END, "n" = CASE WHEN get_byte(vkconf_change.vkconf_marks, 2) & 1 <> 0 THEN stored."n" ELSE vkconf_change.v2 END WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0 AND NOT false;
				IF NOT FOUND THEN vkconf_outcome := ''suppressed''; END IF;
			ELSE
				INSERT INTO "public"."t" ("id", "s", "n") OVERRIDING SYSTEM VALUE VALUES (vkconf_change.v0, vkconf_change.v1, vkconf_change.v2);
				IF NOT FOUND THEN vkconf_outcome := ''diverted''; END IF;
			END IF;
			IF vkconf_outcome IS NOT NULL AND NOT vkconf_trying THEN vkconf_findings[cardinality(vkconf_findings) + 1] := json_build_object(''Rows'', ARRAY[vkconf_place], ''Code'', vkconf_outcome); END IF;
		END LOOP;
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL IMMEDIATE; END IF;
		vkconf_next := vkconf_last + 1;
	END LOOP; END
;
	OPEN vkconf_result FOR SELECT unnest(vkconf_findings);
END';

