//! Tests of reading, querying, editing and exporting tables in the forms in which people save them.

use std::time::Duration;

use rust_xlsxwriter::{ExcelDateTime, Format as CellFormat, Formula, Workbook};

use super::*;
use crate::read_file;

const SALES: &str = "Date,Shop,Amount\n2024-01-15,Köln,1234.5\n2024-02-03,Bonn,20\n2024-03-20,Köln,0.25\n";

fn loaded(path: &str, bytes: impl AsRef<[u8]>) -> Tables {
    let mut tables = Tables::new().unwrap();
    tables.add_bytes(path, bytes.as_ref()).unwrap();
    tables
}

fn result(tables: &mut Tables, sql: &str) -> String {
    tables.query(sql, 99).map_or_else(|error| error.0, |rows| rows.text(999))
}

fn all(path: &str, bytes: impl AsRef<[u8]>) -> String {
    result(&mut loaded(path, bytes), "SELECT * FROM t")
}

fn edited(path: &str, text: &str, sql: &str) -> String {
    edit(path, text.as_bytes(), sql).map_or_else(|error| error.0, |it| String::from_utf8(it.bytes).unwrap())
}

/// Builds a workbook with a title, a header, three rows with a formula each, and a sum.
fn workbook() -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write(0, 0, "Stock").unwrap().write_row(2, 0, ["Item", "Since", "Count", "Double"]).unwrap();
    for (row, (item, count)) in (3..).zip([("007", 3), ("Bolt", 1), ("=Cap", 2)]) {
        let day = ExcelDateTime::from_ymd(2024, 1, row as u8).unwrap();
        sheet.write_string(row, 0, item).unwrap().write(row, 2, count).unwrap();
        sheet.write_datetime_with_format(row, 1, day, &CellFormat::new().set_num_format("dd.mm.yyyy")).unwrap();
        sheet.write(row, 3, Formula::new(format!("=C{}*2", row + 1)).set_result((count * 2).to_string())).unwrap();
    }
    sheet.write(7, 0, "Total").unwrap().write(7, 2, Formula::new("=SUM(C4:C7)").set_result("6")).unwrap();
    workbook.save_to_buffer().unwrap()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = "date | shop | amount\n2024-01-15 | Köln | 1234.5\n2024-02-03 | Bonn | 20\n2024-03-20 | Köln | 0.25";
    let german = "Umsatz 2024;;\r\n\r\nDate;Shop;Amount\r\n15.01.2024;Köln;1.234,50 €\r\n;;\r\n03.02.2024;Bonn;20,00 €\r\n\
        Date;Shop;Amount\r\n20.03.2024; Köln ;0,25 €\r\nSumme;;1.254,75 €\r\n\r\nStand: April\r\n";
    let american = "\u{feff}sep=|\rDATE|SHOP|AMOUNT\r1/15/2024|Köln|$1,234.50\r2/3/2024|Bonn|$20\r3/20/2024|Köln|$0.25\r||$1,254.75";
    for bytes in [SALES.as_bytes(), &encoding_rs::WINDOWS_1252.encode(german).0, american.as_bytes()] {
        assert_eq!(all("t.csv", bytes), expected);
    }
    let object = |(date, shop, amount)| format!(r#"{{"date": "{date}", "shop": "{shop}", "amount": {amount}}}"#);
    let objects =
        [("2024-01-15", "Köln", "1234.5"), ("2024-02-03", "Bonn", "20"), ("2024-03-20", "Köln", "0.25")].map(object);
    assert_eq!(all("t.jsonl", objects.join("\n")), expected);
    assert_eq!(all("t.json", format!(r#"{{"v": 1, "rows": [{}]}}"#, objects.join(","))), expected);
}

#[test]
fn headers_may_be_missing_repeated_or_years() {
    assert_eq!(all("t.csv", "Ann,1\nBen,2\n"), "column_1 | column_2\nAnn | 1\nBen | 2");
    assert_eq!(
        all("t.csv", ",From,From,Rate %\na,b,c,1\n"),
        "column_1 | from_ | from__2 | rate_percent\na | b | c | 1"
    );
    assert_eq!(all("t.csv", "Land,2023,2024\nPeru,5,6\n"), "land | _2023 | _2024\nPeru | 5 | 6");
    assert_eq!(all("t.csv", "Preis\n1,5\n2,25\n"), "preis\n1.5\n2.25");
}

#[test]
fn odd_but_real_forms_read_like_the_plain_one() {
    assert_eq!(all("t.csv", "name,,\nAnn,1,2\nBen,3,4\n"), "name | column_2 | column_3\nAnn | 1 | 2\nBen | 3 | 4");
    assert_eq!(all("t.csv", "name,weight\n,kg\nAnn,61\nBen,74\n"), "name | weight_kg\nAnn | 61\nBen | 74");
    assert_eq!(all("t.csv", "```csv\nname,n\nAnn,１２．５\nBen,٣\n```\n"), "name | n\nAnn | 12.5\nBen | 3");
    assert_eq!(all("t.jsonl", "{\"name\": \"Ann\"}\n"), "name\nAnn");
    assert_eq!(edited("t.jsonl", "{\"n\": 1}\n", "INSERT INTO t VALUES (2)").lines().count(), 2);
}

#[test]
fn leading_zeros_stay_and_a_firm_called_total_is_a_row() {
    assert_eq!(
        all("t.csv", "firm,zip,n\nShell,01067,5\nTotal,10115,3\n"),
        "firm | zip | n\nShell | 01067 | 5\nTotal | 10115 | 3"
    );
}

#[test]
fn numbers_among_text_can_be_compared_and_skipped_cells_are_reported() {
    let mut tables = loaded("t.csv", "place,fee\n11th,1\n2nd,2\n3rd,3\n1st,4\nDNF,ask\n");
    assert_eq!(
        result(&mut tables, "SELECT max(place_number), sum(fee), max(fee_text) FROM t").lines().nth(1),
        Some("11 | 10 | ask")
    );
    assert_eq!(
        tables.notes_for("SELECT fee FROM t"),
        ["fee: Cells without a number, such as \"ask\", count as empty; there are 1."]
    );
}

#[test]
fn an_ambiguous_date_or_decimal_mark_is_reported_with_a_query_that_uses_it() {
    let tables = loaded("t.csv", "day;km;who\n01/02/2024;1.234;Ann\n");
    assert_eq!(tables.notes_for("SELECT who FROM t"), [""; 0]);
    assert_eq!(
        tables.notes_for("SELECT day, km FROM t"),
        [
            "day: Day and month are ambiguous; 01/02/2024 was read with the day first.",
            "km: The decimal mark is ambiguous; 1.234 was read as 1234.",
        ]
    );
}

#[test]
fn a_quote_that_is_never_closed_is_an_error() {
    let error = Tables::new().unwrap().add_bytes("t.csv", b"a,b\n1,\"x\n2,y\n").unwrap_err();
    assert_eq!(error.to_string(), "has a quote on line 2 that is never closed; mend it");
}

#[test]
fn a_workbook_has_a_table_for_each_sheet_with_its_dates_and_without_its_total() {
    let rows =
        "item | since | count | double\n007 | 2024-01-03 | 3 | 6\nBolt | 2024-01-04 | 1 | 2\n=Cap | 2024-01-05 | 2 | 4";
    assert_eq!(all("t.xlsx", workbook()), rows);
    let mut two = Workbook::new();
    for name in ["Jan", "Feb"] {
        two.add_worksheet().set_name(name).unwrap().write_column(0, 0, ["a", "b"]).unwrap();
    }
    let tables = loaded("t.xlsx", two.save_to_buffer().unwrap()).tables;
    assert_eq!(Vec::from_iter(tables.into_iter().map(|table| table.name)), ["t_jan", "t_feb"]);
}

#[test]
fn a_query_can_only_read_and_only_for_so_long() {
    let mut tables = loaded("t.csv", SALES);
    for sql in
        ["DELETE FROM t", "ATTACH 'x.db' AS x", "PRAGMA query_only = 0", "CREATE TABLE x (a)", "VACUUM INTO 'x.db'"]
    {
        assert!(tables.query(sql, 1).is_err(), "{sql}");
    }
    tables.time_limit = Duration::ZERO;
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    assert_eq!(result(&mut tables, endless), "The query took over 0 s. Write a simpler one.");
}

#[test]
fn a_wrong_name_or_value_is_answered_with_the_nearest() {
    let mut tables = loaded("t.csv", SALES);
    assert!(result(&mut tables, "SELECT amont FROM t").starts_with("no such column: amont. The nearest are amount"));
    assert_eq!(
        tables.missing_values("SELECT * FROM t WHERE shop IN ('KÖLN', 'Bon')"),
        ["No shop is 'Bon'. The nearest are 'Bonn', 'Köln'."]
    );
    assert_eq!(tables.missing_values("UPDATE t SET shop = 'Ulm' WHERE shop = 'Bonn'"), [""; 0]);
}

#[test]
fn the_samples_start_with_the_values_that_the_request_names() {
    let names: String = (0..50).map(|number| format!("Person {number},{number}\n")).collect();
    let text = loaded("t.csv", format!("name,n\n{names}Zoë Quill,9\n")).describe("what has zoe got?", 999);
    assert_eq!(text, "Table t, 51 rows:\n- name (text): 'Zoë Quill', 'Person 0'\n- n (number): 0, 1");
}

#[test]
fn files_can_be_joined_and_a_database_is_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().join("shops ?#.db");
    let schema =
        "PRAGMA journal_mode = WAL; CREATE TABLE t (shop TEXT, boss TEXT); INSERT INTO t VALUES ('Bonn', 'Ann')";
    rusqlite::Connection::open(&location).unwrap().execute_batch(schema).unwrap();
    let mut tables = loaded("t.csv", SALES);
    let source =
        Source { path: "shops.db", location: &location, version: String::new(), bytes: 0, read: &|| unreachable!() };
    tables.add(&source, None).unwrap();
    assert_eq!(result(&mut tables, "SELECT boss, amount FROM t JOIN t_2 USING (shop)"), "boss | amount\nAnn | 20");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_large_file_is_read_once_for_each_version() {
    let cache = tempfile::tempdir().unwrap();
    let reads = std::cell::Cell::new(0);
    for version in ["1", "1", "2"] {
        let read = || {
            reads.set(reads.get() + 1);
            Ok(SALES.into())
        };
        let source =
            Source { path: "t.csv", location: "t.csv".as_ref(), version: version.into(), bytes: 1 << 20, read: &read };
        let mut tables = Tables::new().unwrap();
        tables.add(&source, Some(cache.path())).unwrap();
        assert_eq!(result(&mut tables, "SELECT count(*) AS n FROM t WHERE shop = 'köln'"), "n\n2");
    }
    assert_eq!(reads.get(), 2);
}

#[test]
fn a_change_keeps_the_files_form_and_spells_new_values_like_their_columns() {
    let file = |rows: &str| format!("\u{feff}Liste\r\n\r\nTag;Name;Preis\r\n{rows}Summe;;1.003,50 €\r\n");
    let [ann, ben] = ["15.01.2024;\"Ann\"; 1.001,00 €\r\n", "16.01.2024;Ben;2,50 €\r\n"];
    for (sql, rows) in [
        ("SELECT * FROM t ORDER BY preis", format!("{ben}{ann}")),
        ("DELETE FROM t WHERE name = 'ann'", ben.to_owned()),
        ("UPDATE t SET preis = preis * 1000 WHERE name = 'Ben'", format!("{ann}16.01.2024;Ben;2.500,00 €\r\n")),
        ("INSERT INTO t VALUES ('2025-02-01', '=A;B', 3)", format!("{ann}{ben}01.02.2025;\"'=A;B\";3,00 €\r\n")),
    ] {
        assert_eq!(edited("t.csv", &file(&format!("{ann}{ben}")), sql), file(&rows), "{sql}");
    }
}

#[test]
fn duplicates_and_columns_can_be_removed_and_added() {
    let text = "a,b\nx,1\ny,2\nx,1";
    assert_eq!(edited("t.csv", text, "SELECT DISTINCT * FROM t"), "a,b\nx,1\ny,2");
    assert_eq!(edited("t.csv", text, "ALTER TABLE t DROP COLUMN a"), "b\n1\n2\n1");
    assert_eq!(edited("t.csv", text, "ALTER TABLE t RENAME COLUMN a TO Name"), "Name,b\nx,1\ny,2\nx,1");
    assert_eq!(
        edited("t.csv", text, "ALTER TABLE t ADD COLUMN c; UPDATE t SET c = b / 2"),
        "a,b,c\nx,1,0.5\ny,2,1\nx,1,0.5"
    );
    assert_eq!(edited("t.csv", "a,b\n", "INSERT INTO t VALUES ('x', 1)"), "a,b\nx,1\n");
}

#[test]
fn a_change_without_effect_or_with_other_rows_is_an_error() {
    assert!(
        edited("t.csv", SALES, "DELETE FROM t WHERE shop = 'Bon'")
            .starts_with("That changes nothing. No shop is 'Bon'.")
    );
    assert!(edited("t.csv", SALES, "SELECT shop FROM t").starts_with("To sort or keep rows"));
    assert!(edited("t.csv", SALES, "DROP TABLE t").starts_with("Only UPDATE"));
}

#[test]
fn json_rows_keep_their_layout_and_their_types() {
    let row = |name: &str, is_done: bool| {
        format!(
            "    {{\n        \"who\": {{\n            \"name\": \"{name}\"\n        }},\n        \"done\": {is_done}\n    }}"
        )
    };
    let file = |rows: &[String]| format!("[\n{}\n]\n", rows.join(",\n"));
    let old = file(&[row("a", false), row("b", false)]);
    assert_eq!(
        edited("t.json", &old, "UPDATE t SET done = 'true' WHERE who_name = 'b'"),
        file(&[row("a", false), row("b", true)])
    );
    assert_eq!(edited("t.json", &old, "DELETE FROM t WHERE who_name = 'a'"), file(&[row("b", false)]));
    assert_eq!(
        edited("t.jsonl", "{\"n\": 1}\n{\"n\": 2}\n", "INSERT INTO t VALUES (3)"),
        "{\"n\": 1}\n{\"n\": 2}\n{\"n\": 3}\n"
    );
}

#[test]
fn in_a_workbook_values_move_and_formulas_stay() {
    let sorted = edit("t.xlsx", &workbook(), "SELECT * FROM t ORDER BY count").unwrap().bytes;
    let rows =
        "item | since | count | double\nBolt | 2024-01-04 | 1 | 2\n=Cap | 2024-01-05 | 2 | 4\n007 | 2024-01-03 | 3 | 6";
    assert_eq!(all("t.xlsx", &sorted), rows);
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(&sorted)).unwrap();
    let xml = std::io::read_to_string(archive.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
    assert!(xml.contains(r#"<c r="D4"><f>C4*2</f><v>2</v></c>"#) && xml.contains("<f>SUM(C4:C7)</f>"), "{xml}");
}

#[test]
fn a_new_row_of_a_workbook_takes_the_styles_above_it_and_overwrites_nothing() {
    let insert = "INSERT INTO t (item, since, count) VALUES ('<Nut>', '2025-02-01', 9)";
    let longer = edit("t.xlsx", &workbook(), insert).unwrap().bytes;
    assert!(read_file("t.xlsx", &longer).unwrap().body.contains("<Nut>\t2025-02-01\t9\nTotal\n"));
    assert!(edit("t.xlsx", &longer, insert).err().unwrap().0.contains("no empty row"));
    assert!(edit("t.xlsx", &workbook(), "UPDATE t SET double = 0").err().unwrap().0.contains("a formula in D4"));
}

#[test]
fn in_a_saved_result_text_stays_text() {
    let mut tables = loaded("t.csv", "Zip Code;Note;Fee\n01067;=1+1;-1,50\n");
    let (csv, count) = tables.export("SELECT * FROM t", "out.csv").unwrap();
    assert_eq!((str::from_utf8(&csv).unwrap(), count), ("Zip Code;Note;Fee\n01067;'=1+1;-1,50\n", 1));
    let sheets = read_workbook("out.xlsx", &tables.export("SELECT * FROM t", "out.xlsx").unwrap().0).unwrap();
    assert_eq!(sheets[0].rows[1], [Cell::Text("01067".into()), Cell::Text("=1+1".into()), Cell::Number(-1.5)]);
}

#[test]
fn settings_and_logs_are_not_taken_for_tables() {
    assert_eq!(extension_for(&SALES.repeat(2)), Some("csv"));
    assert_eq!(
        extension_for(r#"{"name": "a long name of a package", "version": "1.0.0", "people": [{"a": 1}, {"a": 2}]}"#),
        None
    );
    assert_eq!(
        extension_for("It rained, and we stayed in.\nThen it stopped.\nWe left, at last, for home.\nGood.\nYes.\n"),
        None
    );
}

/// Builds a workbook from these rows. A text that starts with `=` becomes a formula.
fn sheet_of(rows: &str, adjust: impl FnOnce(&mut rust_xlsxwriter::Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    adjust(sheet);
    for (row, line) in (0..).zip(rows.split('/')) {
        for (column, text) in (0..).zip(line.split(',')) {
            match text.parse::<f64>() {
                Ok(number) => sheet.write(row, column, number),
                Err(_) if text.starts_with('=') => sheet.write(row, column, Formula::new(text).set_result("7")),
                Err(_) => sheet.write(row, column, text),
            }
            .unwrap();
        }
    }
    workbook.save_to_buffer().unwrap()
}

fn sheet_after(rows: &str, sql: &str) -> String {
    let bytes = match edit("t.xlsx", &sheet_of(rows, |_| {}), sql) {
        Ok(edited) => edited.bytes,
        Err(error) => return error.0,
    };
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(&bytes)).unwrap();
    let xml = std::io::read_to_string(archive.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
    let formulas: Vec<_> = regex!(r#"(?i)r="(\w+)"><f>(.*?)</f>"#)
        .captures_iter(&xml)
        .map(|it| format!("{}={}", &it[1], &it[2]))
        .collect();
    read_file("t.xlsx", &bytes).unwrap().body.replace('\n', "/").replace('\t', ",").replace("# Sheet1/", "")
        + &formulas.join(" ")
}

#[test]
fn a_formula_of_constants_moves_with_its_row_and_one_that_is_filled_down_reaches_a_new_row() {
    assert_eq!(sheet_after("n,v/rent,=5+2/car,=9-2", "DELETE FROM t WHERE n = 'rent'"), "n,v/car,7/B2=9-2");
    assert_eq!(
        sheet_after("n,v,w/a,1,=B2*$E$1", "INSERT INTO t (n, v) VALUES ('b', 2)"),
        "n,v,w/a,1,7/b,2/C2=B2*$E$1 C3=B3*$E$1"
    );
    assert!(
        sheet_after("n,v,w/a,1,=B2*2/b,2,=B3*3", "SELECT * FROM t ORDER BY v DESC").contains("differ from row to row")
    );
}

#[test]
fn rows_stay_above_their_own_subtotal() {
    let rows = "n,v/a,1/b,2/Subtotal,3/c,4/d,5/Subtotal,9";
    assert_eq!(sheet_after(rows, "DELETE FROM t WHERE n = 'a'"), "n,v/b,2//Subtotal,3/c,4/d,5/Subtotal,9/");
    assert!(sheet_after(rows, "SELECT * FROM t ORDER BY v DESC").contains("has subtotals"));
}

#[test]
fn rows_do_not_move_into_hidden_ones() {
    let hidden = sheet_of("n,v/a,1/b,2/c,3", |sheet| _ = sheet.set_row_hidden(2));
    assert!(edit("t.xlsx", &hidden, "DELETE FROM t WHERE n = 'a'").err().unwrap().0.contains("hidden rows"));
}

#[test]
fn a_new_row_inherits_nothing_from_a_deleted_last_one() {
    let sql = "DELETE FROM t WHERE n = 'c'; INSERT INTO t (n) VALUES ('d')";
    assert_eq!(edited("t.csv", "n,v\na,1\nc,n/a\n", sql), "n,v\na,1\nd,\n");
}

#[test]
fn a_text_can_be_written_into_a_column_of_numbers() {
    let file = |last: &str| format!("n,v\na,1\nb,2\nc,3\nd,4\ne,{last}\n");
    assert_eq!(edited("t.csv", &file("ask"), "UPDATE t SET v_text = 'later' WHERE n = 'e'"), file("later"));
}

#[test]
fn the_other_members_of_a_changed_object_keep_their_digits() {
    let file = |name: &str, flag: &str| {
        format!(r#"[{{"id":12345678901234567890123,"p":1.10,"n":"{name}","ok":{flag}}},{{"ok":true}}]"#)
    };
    assert_eq!(
        edited("t.json", &file("a", "null"), "UPDATE t SET n = 'b 1', ok = 'false' WHERE n = 'a'"),
        file("b 1", "false")
    );
}

#[test]
fn a_header_is_found_below_a_wide_preamble_and_among_numbers() {
    assert_eq!(all("t.csv", "Account,DE1\n\ntext,sum\na,1\n"), "text | sum\na | 1");
    assert_eq!(all("t.csv", "land,2023\na,500\nb,1950\n"), "land | _2023\na | 500\nb | 1950");
    assert_eq!(all("t.csv", "land,1,2,3\na,9,4,7\n"), "land | _1 | _2 | _3\na | 9 | 4 | 7");
}

#[test]
fn a_row_is_no_total_because_one_figure_matches_by_chance() {
    for (text, rows) in [
        ("n,a,b\nx,1,10\ny,2,20\n,3,99\n", 3),
        ("n,a,b\nx,3,1\ny,4,1\nColgate Total,7,5\nz,1,1\n", 4),
        ("n,a\nx,10\ny,20\nTotal,31\n", 2),
    ] {
        assert_eq!(loaded("t.csv", text).tables[0].rows, rows, "{text}");
    }
}
