//! Tests of each document reader, on small files that the tests build.

use std::io::{Cursor, Write};

use pdf_extract::{Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, dictionary};

use crate::error::ContentError;
use crate::read_file;

fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn pdf(pages: &[&str], password: Option<&str>) -> Vec<u8> {
    let mut document = Document::with_version("1.5");
    let tree = document.new_object_id();
    let font = document.add_object(dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"});
    let mut kids = Vec::new();
    for text in pages {
        let content = Stream::new(dictionary! {}, format!("BT /F1 12 Tf 50 700 Td ({text}) Tj ET").into_bytes());
        let content = document.add_object(content);
        kids.push(Object::from(document.add_object(dictionary! {
            "Type" => "Page", "Parent" => tree, "Contents" => content,
            "MediaBox" => vec![0.into(), 0.into(), 595.into(), 842.into()],
            "Resources" => dictionary! {"Font" => dictionary! {"F1" => font}},
        })));
    }
    let count = kids.len() as i64;
    document.objects.insert(tree, dictionary! {"Type" => "Pages", "Kids" => kids, "Count" => count}.into());
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", catalog);
    document.trailer.set("ID", vec![Object::string_literal("a"), Object::string_literal("a")]);
    if let Some(user_password) = password {
        let permissions = Permissions::all();
        let version = EncryptionVersion::V1 { document: &document, owner_password: "own", user_password, permissions };
        let state = EncryptionState::try_from(version).unwrap();
        document.encrypt(&state).unwrap();
    }
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_line_of_a_pdf_knows_its_page_and_a_page_without_text_is_named() {
    let text = read_file("a.PDF", &pdf(&["Lease", "", "Rent is 900"], None)).unwrap();
    let line = text.body.lines().position(|line| line == "Rent is 900").unwrap();
    assert_eq!(text.page_of(line), Some(3));
    assert_eq!(text.caveat().unwrap(), "No text could be read on page 2.");
}

#[test]
fn a_scan_and_a_password_are_named_as_the_cause() {
    assert_eq!(read_file("a.pdf", &pdf(&["", ""], None)), Err(ContentError::Scan));
    assert_eq!(read_file("a.pdf", &pdf(&["Lease"], Some("secret"))), Err(ContentError::Password));
    let locked = zipped(&[("META-INF/manifest.xml", "<manifest:encryption-data/>")]);
    assert_eq!(read_file("a.odt", &locked), Err(ContentError::Password));
}

#[test]
fn a_pdf_that_only_restricts_copying_is_read() {
    assert_eq!(read_file("a.pdf", &pdf(&["Lease"], Some(""))).unwrap().body.trim(), "Lease");
}

#[test]
fn a_file_that_is_not_what_its_name_says_is_an_error() {
    for name in ["a.pdf", "a.docx", "a.pptx", "a.doc", "a.odt", "a.epub", "a.xlsx", "a.xls", "a.ods"] {
        assert!(matches!(read_file(name, b"PK\x03\x04 no"), Err(ContentError::Damaged(_))), "{name}");
    }
}

#[test]
fn word_and_powerpoint_files_give_their_text() {
    use office_oxide::DocumentFormat::{Docx, Pptx};
    for (name, format) in [("a.docx", Docx), ("a.pptx", Pptx)] {
        let mut file = Cursor::new(Vec::new());
        office_oxide::create::create_from_markdown_to_writer("# Lease\n\nRent is 900 €", format, &mut file).unwrap();
        assert!(read_file(name, file.get_ref()).unwrap().body.contains("Rent is 900 €"), "{name}");
    }
}

#[test]
fn an_open_document_has_its_paragraphs_and_rows_but_not_its_deleted_text() {
    let content = "<o:d><t:tracked-changes><t:p>Old</t:p></t:tracked-changes><t:h>R&amp;D</t:h><t:p>a<t:s/>b</t:p>\
        <b:table-row><b:table-cell><t:p>1</t:p></b:table-cell><b:table-cell><t:p>2</t:p></b:table-cell></b:table-row></o:d>";
    assert_eq!(read_file("a.odt", &zipped(&[("content.xml", content)])).unwrap().body, "R&D\na b\n1 \t2\n");
}

#[test]
fn a_books_chapters_come_in_the_order_of_its_spine() {
    let container = r#"<container><rootfiles><rootfile full-path="b.opf" media-type="application/oebps-package+xml"/></rootfiles></container>"#;
    let package = r#"<package version="3.0"><metadata></metadata><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/>
        <item id="b" href="b.xhtml" media-type="application/xhtml+xml"/></manifest><spine><itemref idref="b"/><itemref idref="a"/></spine></package>"#;
    let book = zipped(&[
        ("META-INF/container.xml", container),
        ("b.opf", package),
        ("a.xhtml", "<html><head><title/></head><body><p>Second</p></body></html>"),
        ("b.xhtml", "<p>First</p>"),
    ]);
    assert_eq!(read_file("a.epub", &book).unwrap().body, "First\n\nSecond\n\n");
}

#[test]
fn a_page_of_prose_loses_its_markup_and_a_small_source_file_keeps_it() {
    let prose = format!("<script>x()</script>{}", "<p>Some <b>words</b> to read.</p>".repeat(100));
    assert!(read_file("a.html", prose.as_bytes()).unwrap().body.starts_with("Some words to read.\n"));
    assert_eq!(read_file("a.html", b"<meta charset=utf-8>").unwrap().body, "<meta charset=utf-8>");
}

#[test]
fn mail_is_decoded_with_its_headers() {
    let mail = "From: Ann <ann@example.org>\r\nSubject: =?utf-8?q?K=C3=B6ln?=\r\nContent-Type: text/plain; charset=iso-8859-1\r\n\
        Content-Transfer-Encoding: quoted-printable\r\n\r\nGr=FC=DFe\r\n";
    let expected = "From: Ann <ann@example.org>\nSubject: Köln\n\nGrüße\n";
    assert_eq!(read_file("a.eml", mail.as_bytes()).unwrap().body, expected);
    let mailbox = format!("From ann Mon Jan  1 10:00:00 2024\n{mail}\n").repeat(2);
    assert_eq!(read_file("a.mbox", mailbox.as_bytes()).unwrap().body.matches(expected).count(), 2);
}
