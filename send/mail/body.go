package mail

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/emersion/go-message/textproto"
)

// base64BytesPerLine is the number of bytes that fill a line of 76 characters.
const base64BytesPerLine = 57

var contentIDPattern = regexp.MustCompile(`^[!-;=?-~]+$`)

// A mimePart is a node of a MIME message. Its content is 7-bit, in short lines.
type mimePart struct {
	header       textproto.Header
	writeContent func(io.Writer) error
}

// buildBody returns the MIME tree mixed(alternative(text, related(html, images)), files).
func (m Message) buildBody() (mimePart, error) {
	if !utf8.ValidString(m.Text) || !utf8.ValidString(m.HTML) {
		return mimePart{}, errors.New("text and html must be valid UTF-8")
	}
	var images, files []mimePart
	for i, attachment := range m.Attachments {
		inline := attachment.ContentID != "" && m.HTML != ""
		p, err := attachment.buildPart(inline)
		switch {
		case err != nil:
			return mimePart{}, fmt.Errorf("attachment number %d: %w", i+1, err)
		case inline:
			images = append(images, p)
		default:
			files = append(files, p)
		}
	}
	content := newTextPart("text/plain", m.Text)
	if m.HTML != "" {
		html := newMultipart(`related; type="text/html"`, newTextPart("text/html", m.HTML), images...)
		if m.Text == "" {
			content = html
		} else {
			content = newMultipart("alternative", content, html)
		}
	}
	return newMultipart("mixed", content, files...), nil
}

// encodeMessage encodes a complete message with header and with p as its body.
func (p mimePart) encodeMessage(header textproto.Header) ([]byte, error) {
	for fields := p.header.Fields(); fields.Next(); {
		header.Set(fields.Key(), fields.Value())
	}
	var data bytes.Buffer
	if err := textproto.WriteHeader(&data, header); err != nil {
		return nil, err
	}
	err := p.writeContent(&data)
	return data.Bytes(), err
}

func newTextPart(mediaType, text string) mimePart {
	var p mimePart
	p.header.Set("Content-Type", mediaType+"; charset=utf-8")
	p.header.Set("Content-Transfer-Encoding", "quoted-printable")
	p.writeContent = func(w io.Writer) error {
		encoder := quotedprintable.NewWriter(w)
		_, err := io.WriteString(encoder, text)
		return errors.Join(err, encoder.Close())
	}
	return p
}

// newMultipart returns a multipart of first and rest, or first itself if rest is empty.
func newMultipart(subtype string, first mimePart, rest ...mimePart) mimePart {
	if len(rest) == 0 {
		return first
	}
	var p mimePart
	boundary := textproto.NewMultipartWriter(nil).Boundary()
	p.header.Set("Content-Type", "multipart/"+subtype+"; boundary="+boundary)
	p.writeContent = func(w io.Writer) error {
		parts := textproto.NewMultipartWriter(w)
		if err := parts.SetBoundary(boundary); err != nil {
			return err
		}
		for _, child := range append([]mimePart{first}, rest...) {
			content, err := parts.CreatePart(child.header)
			if err != nil {
				return err
			}
			if err := child.writeContent(content); err != nil {
				return err
			}
		}
		return parts.Close()
	}
	return p
}

func (a Attachment) buildPart(inline bool) (mimePart, error) {
	if a.Name == "" {
		return mimePart{}, errors.New("it has no name")
	}
	if err := validateHeaderText(a.Name); err != nil {
		return mimePart{}, fmt.Errorf("name: %w", err)
	}
	mediaType, params, err := mime.ParseMediaType(cmp.Or(a.ContentType, mime.TypeByExtension(path.Ext(a.Name)), "application/octet-stream"))
	if err != nil || !strings.Contains(mediaType, "/") || strings.HasPrefix(mediaType, "multipart/") {
		return mimePart{}, errors.New("content_type must be the type of one file, such as application/pdf")
	}
	p := mimePart{writeContent: a.writeBase64}
	p.header.Set("Content-Transfer-Encoding", "base64")
	disposition, id := "attachment", ""
	if inline {
		disposition = "inline"
	}
	if a.ContentID != "" {
		if !contentIDPattern.MatchString(a.ContentID) {
			return mimePart{}, errors.New("content_id must be printable ASCII, without spaces or angle brackets")
		}
		id = "<" + a.ContentID + ">"
	}
	err = cmp.Or(
		setHeader(&p.header, "Content-ID", id),
		setHeader(&p.header, "Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": a.Name})),
		setHeader(&p.header, "Content-Type", mime.FormatMediaType(mediaType, params)),
	)
	return p, err
}

func (a Attachment) writeBase64(w io.Writer) error {
	var line []byte
	for chunk := range slices.Chunk(a.Content, base64BytesPerLine) {
		line = append(base64.StdEncoding.AppendEncode(line[:0], chunk), "\r\n"...)
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}
